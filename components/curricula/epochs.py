"""Drawing from some of the tasks, each once before any comes again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from components.utils.seeds import derive_seed

if TYPE_CHECKING:
    import numpy as np

_SCANNED = 4096
"""The fewest places that are looked at in one go, where some are not allowed."""


class Epochs:
    """Over the tasks at these places. Its whole state is `drawn`."""

    def __init__(self, places: Sequence[int] | np.ndarray, seed: int) -> None:
        import numpy as np

        self.places, self.drawn, self._seed = np.asarray(places), 0, seed
        self._order: tuple[int, np.ndarray] = -1, self.places

    def take(self, count: int, allowed: np.ndarray | None = None) -> list[int]:
        """The next places. `allowed` says for every task whether it may come, and has to allow one of these."""
        import numpy as np

        taken: list[int] = []
        while len(taken) < count:
            epoch, start = divmod(self.drawn, len(self.places))
            if self._order[0] != epoch:
                rng = np.random.default_rng(derive_seed(self._seed, "epoch", epoch))
                self._order = epoch, rng.permutation(self.places)
            missing = count - len(taken)
            ahead = self._order[1][start : start + (missing if allowed is None else max(4 * missing, _SCANNED))]
            chosen = np.arange(len(ahead)) if allowed is None else np.flatnonzero(allowed[ahead])[:missing]
            taken += ahead[chosen].tolist()
            self.drawn += int(chosen[-1]) + 1 if len(chosen) == missing else len(ahead)
        return taken
