"""Sampling without replacement: shuffled epochs over a set of task indices that may grow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from components.utils.seeds import derive_seed

if TYPE_CHECKING:
    import numpy as np

_MIN_SCANNED = 4096
"""The fewest indices that are examined at once, where only some tasks are allowed."""

Addition = tuple[int, int, int]
"""The offset in the epoch at which indices were added, and their start and end in `Epochs.indices`."""
Position = tuple[int, int, list[Addition]]
"""The epoch's number, the offset in it, and the additions that were made during it."""


class Epochs:
    """Gives each index once per epoch, in a new order each time. Its state is `drawn` and `position`."""

    def __init__(self, indices: Sequence[int] | np.ndarray, seed: int) -> None:
        import numpy as np

        self.indices, self._seed = np.asarray(indices), seed
        self.drawn = 0
        """How many indices have been taken or skipped, over all epochs."""
        self._move_to(0, 0, [])

    @property
    def position(self) -> Position:
        return self._epoch, self._offset, list(self._additions)

    def restore(self, drawn: int, position: Position | None) -> None:
        """Continue from a saved state. A state of version 0.1.0 has no position, and no added tasks."""
        self.drawn = drawn
        self._move_to(*(position or (*divmod(drawn, len(self.indices)), [])))

    def add(self, indices: Sequence[int]) -> None:
        """Shuffle new indices into the rest of the current epoch, and include them in every later one."""
        import numpy as np

        if indices:
            self._additions.append((self._offset, len(self.indices), len(self.indices) + len(indices)))
            self.indices = np.concatenate([self.indices, indices])

    def take(self, count: int, allowed: np.ndarray | None = None) -> list[int]:
        """Return the next `count` indices.

        `allowed` is a mask over all tasks. Indices where it is False are skipped, so it has to allow at least one.
        """
        import numpy as np

        taken: list[int] = []
        while len(taken) < count:
            missing = count - len(taken)
            scanned = missing if allowed is None else max(4 * missing, _MIN_SCANNED)
            ahead = self._current_order()[self._offset : self._offset + scanned]
            chosen = np.arange(len(ahead)) if allowed is None else np.flatnonzero(allowed[ahead])[:missing]
            taken += ahead[chosen].tolist()
            passed = int(chosen[-1]) + 1 if len(chosen) == missing else len(ahead)
            self.drawn += passed
            self._offset += passed
            if self._offset == len(self.indices):
                self._move_to(self._epoch + 1, 0, [])
        return taken

    def _move_to(self, epoch: int, offset: int, additions: Sequence[Addition]) -> None:
        self._epoch, self._offset, self._additions = epoch, offset, list(additions)
        self._order: np.ndarray | None = None

    def _current_order(self) -> np.ndarray:
        """This epoch's permutation of the indices. It depends only on the seed and the position."""
        import numpy as np

        if self._order is None:
            size = self._additions[0][1] if self._additions else len(self.indices)
            rng = np.random.default_rng(derive_seed(self._seed, "epoch", self._epoch))
            self._order = rng.permutation(self.indices[:size])
        shuffled = len(self._order)
        if shuffled < len(self.indices):
            order = self._order = np.concatenate([self._order, self.indices[shuffled:]])
            for offset, start, end in self._additions:
                if start < shuffled:
                    continue
                # Fisher-Yates: each new index swaps with a random one that this epoch had not reached.
                rng = np.random.default_rng(derive_seed(self._seed, "added", start))
                for new, other in enumerate(rng.integers(offset, np.arange(start, end), endpoint=True), start):
                    order[new], order[other] = order[other], order[new]
        return self._order
