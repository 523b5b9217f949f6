"""The plain rollout."""

from collections.abc import Sequence

from components.engines.base import Decoding
from components.rollouts.base import Order, RolloutStrategy, Sampler
from components.seeds import derive_seed
from components.types import Group, Task


class GroupRollout(RolloutStrategy):
    """`samples` independent responses to each task."""

    def roll_out(
        self, sampler: Sampler, tasks: Sequence[Task], samples: int, decoding: Decoding, seed: int
    ) -> list[Group]:
        orders = [
            Order(task, [derive_seed(seed, slot, index) for index in range(samples)], decoding)
            for slot, task in enumerate(tasks)
        ]
        return sampler.sample(orders)
