"""Shuffled epochs."""

import functools
from collections.abc import Sequence
from typing import Any

from components.curricula.base import Curriculum
from components.seeds import derive_seed
from components.types import Task


class Uniform(Curriculum):
    """Every task once, in a new order, before any comes again. Its whole state is the number drawn."""

    def __init__(self) -> None:
        self._drawn = 0

    def draw(self, count: int) -> list[Task]:
        places = [divmod(self._drawn + offset, len(self.tasks)) for offset in range(count)]
        self._drawn += count
        return [self.tasks[_order(self.seed, epoch, len(self.tasks))[place]] for epoch, place in places]

    def state_dict(self) -> dict[str, Any]:
        return {"drawn": self._drawn}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._drawn = state["drawn"]


@functools.lru_cache(maxsize=1)
def _order(seed: int, epoch: int, size: int) -> Sequence[int]:
    import numpy as np

    return np.random.default_rng(derive_seed(seed, "epoch", epoch)).permutation(size).tolist()
