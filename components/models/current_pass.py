"""What a model's layers need to know of the forward pass that they are part of, besides their arguments."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.utils.checkpoint import checkpoint

from components.kernels.library import Kernels
from components.models.attention_layout import Layout

ATTENTION_NAME = "baton"
"""The name under which transformers knows the attention function that calls a `Layout`."""


@dataclass(frozen=True)
class CurrentPass:
    layout: Layout | None = None
    """How the sequences lie in one packed row. With None, the model computes as any Hugging Face model does."""
    configs: Sequence[Any] = ()
    """The configs through which the model's layers choose their attention function."""
    routing: Any = None
    """The `Routing` that records or replays the choices of a mixture of experts."""
    kernels: Kernels | None = None
    """On a CPU, the compiled kernels, if they are to be used."""


_current: ContextVar[CurrentPass] = ContextVar("current pass")
_PLAIN = CurrentPass()


def current() -> CurrentPass:
    return _current.get(_PLAIN)


@contextmanager
def running(forward_pass: CurrentPass) -> Iterator[None]:
    configs = forward_pass.configs if forward_pass.layout else ()
    usual, token = [config._attn_implementation for config in configs], _current.set(forward_pass)
    try:
        for config in configs:
            config._attn_implementation = ATTENTION_NAME
        yield
    finally:
        for config, name in zip(configs, usual, strict=True):
            config._attn_implementation = name
        _current.reset(token)


def use_checkpointing(block: nn.Module) -> None:
    """Recompute the block in the backward pass. Transformers' own switch acts only where dropout is on as well."""
    block.forward = functools.partial(_checkpointed, block.forward)


def _checkpointed(forward: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    forward_pass = current()

    def as_part_of_this_pass(*arguments: Any) -> Any:
        with running(forward_pass):
            return forward(*arguments, **named)

    return checkpoint(as_part_of_this_pass, *arguments, use_reentrant=False)
