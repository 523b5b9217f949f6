"""The interface between a model's attention layers and the code that packs several sequences into one row."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class AttentionOptions:
    """How one layer turns queries and keys into attention weights."""

    scale: float
    window: int | None = None
    """How many tokens a query sees, itself included."""
    softcap: float | None = None
    """Scores become softcap × tanh(score / softcap), as in Gemma 2."""
    sinks: Tensor | None = None
    """(heads): a further score in each softmax that has no value, as in gpt-oss."""


class Layout(Protocol):
    """Computes attention for a packed row, and so decides which of its tokens attend to which."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, options: AttentionOptions) -> Tensor:
        """From (1, heads, tokens, width) each, to (1, tokens, heads, width)."""


class Unsupported(Exception):
    """A model does something that an optimisation cannot reproduce. The message says what."""
