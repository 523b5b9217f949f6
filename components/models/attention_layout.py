"""The interface between a model's attention layers and the code that packs several sequences into one row."""

from typing import Protocol

from torch import Tensor


class Layout(Protocol):
    """Computes attention for a packed row, and so decides which of its tokens attend to which."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        """From (1, heads, tokens, width) each, to (1, tokens, heads, width). `window` includes the token itself."""
