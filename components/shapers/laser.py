"""LASER and LASER-D (Liu et al. 2025)."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from components.rewards.answers.markers import boxes
from components.rewards.rows import said
from components.rollouts.base import GroupRequest, StepPlan
from components.shapers.base import Shaper, in_place_of_raw, rewarded
from components.shapers.repetition import looping_tokens
from components.types import CUT_OFF, Episode, Group, Task
from components.types.needs import Need
from components.utils.bounds import NonNegative, Portion, PositiveInt

_CANDIDATES = 16
"""Target lengths are multiples of the length limit divided by this: of 1,024 tokens in 16,384 in the paper."""
_UNANSWERED = -1.0


@dataclass(frozen=True)
class Laser(Shaper):
    """R += bonus if correct and L ≤ target × sampling.max_tokens, and R += wrong if not correct.

    R = -1 for a response without a box after its thinking, and for a wrong one that is cut off.
    """

    target: Portion = 0.25
    bonus: NonNegative = 0.5
    wrong: float = -0.5
    needs_box: bool = True

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        target = self.target * plan.decoding.max_tokens
        return [
            reward + (self.bonus * (episode.response_length <= target) if episode.score.solved else self.wrong)
            if _has_answered(episode, self.needs_box)
            else in_place_of_raw(episode, _UNANSWERED)
            for episode, reward in rewarded(groups)
        ]


class LaserD(Shaper):
    """`Laser` with adaptive target lengths for easy, medium and hard groups: pass rates from 2/3, from 1/3, and below.

    Every `every` steps it samples `monitor` tasks. Each target becomes the shortest length at which m × (the fraction
    of that bucket's responses within it) ≥ 1, with m = ⌊2G/3⌋, ⌊G/3⌋ and 1. With `explore`, a wrong response that is
    longer than its target and does not end in a loop gets the bonus too.
    """

    needs = (Need.SAMPLES,)

    def __init__(
        self,
        bonus: NonNegative = 0.5,
        wrong: float = -0.5,
        explore: bool = False,
        every: PositiveInt = 20,
        monitor: PositiveInt = 32,
        needs_box: bool = True,
    ) -> None:
        self.needs_box = needs_box
        self.bonus, self.wrong, self.explore, self.every, self.monitor = bonus, wrong, explore, every, monitor
        self._tasks: Sequence[Task] = []
        self._targets: list[float] = []
        self._due = 0
        self._has_shaped = False

    def start(self, tasks: Sequence[Task]) -> None:
        self._tasks = heapq.nsmallest(self.monitor, tasks, key=lambda task: task.id)  # Ids are hashes: a random set.

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self.start([*self._tasks, *tasks])

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        if plan.step >= self._due:
            monitored = plan.sampler.probe(
                [GroupRequest(task, plan.seeds(plan.samples), plan.decoding) for task in self._tasks]
            )
            self._targets, self._due = (
                targets(monitored, plan.samples, plan.decoding.max_tokens, needs_box=self.needs_box),
                plan.step + self.every,
            )
        self._has_shaped = True
        return [
            reward + self._added(episode, self._targets[_bucket(group, self.needs_box)])
            if _has_answered(episode, self.needs_box)
            else in_place_of_raw(episode, _UNANSWERED)
            for group in groups
            for episode, reward in rewarded([group])
        ]

    def step_metrics(self) -> Mapping[str, float]:
        """The three target lengths, in each step that has used them."""
        if not self._has_shaped:
            return {}
        self._has_shaped = False
        return dict(zip(("laser_d/easy", "laser_d/medium", "laser_d/hard"), self._targets, strict=True))

    def _added(self, episode: Episode, target: float) -> float:
        if episode.score.solved:
            return self.bonus * (episode.response_length <= target)
        return self.wrong + self.bonus * (
            self.explore and episode.response_length > target and not looping_tokens(episode)
        )

    def state_dict(self) -> dict[str, Any]:
        return {"targets": self._targets, "due": self._due}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._targets, self._due = state["targets"], state["due"]


def targets(monitored: Sequence[Group], samples: int, max_tokens: int, *, needs_box: bool = False) -> list[float]:
    """The target lengths for easy, medium and hard groups, from the responses to the monitor tasks."""
    candidates = [max_tokens * part / _CANDIDATES for part in range(1, _CANDIDATES + 1)]
    found = []
    for bucket, least_correct in enumerate((2 * samples // 3, samples // 3, 1)):
        groups = [group for group in monitored if _bucket(group, needs_box) == bucket]
        lengths = [episode.response_length for group in groups for episode in group.scored]
        enough = (
            limit
            for limit in candidates
            if lengths and least_correct * sum(length <= limit for length in lengths) >= len(lengths)
        )
        found.append(next(enough, float(max_tokens)))
    return found


def _has_answered(episode: Episode, needs_box: bool) -> bool:
    """Whether the response got as far as an answer. If that were not required, running into the limit would pay."""
    if episode.stop_reason in CUT_OFF and not episode.score.solved:
        return False
    text = said(episode)
    return any(box.content for box in boxes(text)) if needs_box else bool(text.strip())


def _bucket(group: Group, needs_box: bool) -> int:
    """0 for an easy group, 1 for a medium one and 2 for a hard one."""
    solved = sum(episode.score.solved and _has_answered(episode, needs_box) for episode in group.scored)
    size = len(group.scored)
    return (3 * solved < 2 * size) + (3 * solved < size)
