"""Which experts a mixture-of-experts model chose for each token while it sampled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, slots=True)
class Routes:
    """The experts for the first tokens of a sequence. It takes a byte for each, or two beyond 256 experts."""

    data: bytes
    layers: int
    """The number of layers that have experts."""
    per_token: int
    item_size: int

    @classmethod
    def of(cls, chosen: np.ndarray, experts: int) -> Routes:
        """`chosen` is (tokens, layers with experts, experts per token), and `experts` how many a layer has."""
        import numpy as np

        item_size = 1 if experts <= 256 else 2
        return cls(np.sort(chosen).astype(f"<u{item_size}").tobytes(), chosen.shape[1], chosen.shape[2], item_size)

    @property
    def array(self) -> np.ndarray:
        """(tokens, layers, experts per token), in rising order along the last axis."""
        import numpy as np

        return np.frombuffer(self.data, f"<u{self.item_size}").reshape(-1, self.layers, self.per_token)

    def first(self, tokens: int) -> Routes:
        return replace(self, data=self.data[: max(tokens, 0) * self.layers * self.per_token * self.item_size])

    def completed_by(self, later: Routes) -> Routes:
        """These routes, and those of a later pass over the same sequence for the tokens beyond them."""
        return replace(self, data=self.data + later.data[len(self.data) :])
