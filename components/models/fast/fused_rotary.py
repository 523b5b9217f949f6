"""Rotary embeddings as one kernel on a CPU, wherever that gives what the model's own function does.

transformers has no hook for them, so the function in the model's Python module is wrapped. Outside a packed pass of
Baton's, the wrapper only calls it.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from components.kernels.layers import rotate
from components.kernels.library import Kernels, accepts
from components.models.current_pass import current

_NAME = "apply_rotary_pos_emb"


def use_fused_rotary(model: nn.Module) -> None:
    for source in {sys.modules.get(type(module).__module__) for module in model.modules()}:
        function = getattr(source, _NAME, None)
        if function and not isinstance(function, _Fused):
            setattr(source, _NAME, _Fused(function))


class _Fused:
    def __init__(self, plain: Callable[..., Any]) -> None:
        functools.update_wrapper(self, plain, updated=())
        self._plain = plain
        self._agrees: dict[tuple[int, int], bool] = {}

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        forward_pass = current()
        if (kernels := forward_pass.kernels) and forward_pass.layout and not named and _fit(arguments):
            query, key, cosines, sines = arguments
            if (widths := (query.shape[3], cosines.shape[2])) not in self._agrees:
                self._agrees[widths] = self._compare(kernels, *widths)
            if self._agrees[widths]:
                return rotate(kernels, query, cosines, sines), rotate(kernels, key, cosines, sines)
        return self._plain(*arguments, **named)

    @torch.no_grad()
    def _compare(self, kernels: Kernels, width: int, turned: int) -> bool:
        generator = torch.Generator().manual_seed(0)
        states = torch.randn(2, 1, 2, 3, width, generator=generator)
        angles = torch.randn(2, 1, 3, turned, generator=generator)
        pairs = zip(self._plain(*states, *angles), states, strict=True)
        return all(torch.allclose(expected, rotate(kernels, each, *angles), atol=1e-5) for expected, each in pairs)


def _fit(arguments: tuple[Any, ...]) -> bool:
    """Whether these are a query and a key of one row, and fixed cosines and sines for its tokens."""
    if len(arguments) != 4 or not all(isinstance(each, Tensor) and accepts(each) for each in arguments):
        return False
    query, key, cosines, sines = (each.shape for each in arguments)
    if not (len(query) == len(key) == 4 and len(cosines) == 3 and cosines == sines and query[2:] == key[2:]):
        return False
    is_one_row = query[0] == key[0] == cosines[0] == 1 and query[2] == cosines[1]
    return bool(is_one_row and cosines[2] <= query[3] and cosines[2] % 2 == 0 and not arguments[2].requires_grad)
