"""SEELE's hints, whose length is chosen so that half of the responses succeed (Li et al. 2025)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Any

from annotated_types import Gt, Lt

from components.guidance.base import Guidance, hinted
from components.guidance.solutions import beginning, require_solutions
from components.losses.aggregation import TokenMean
from components.losses.imitation import Imitation
from components.rollouts.base import Hint, Rollouts, RolloutStrategy, StepPlan
from components.types import Author, AuxiliaryBatch, Episode, Group, Score, Task
from components.utils.bounds import NonNegative, PositiveInt
from components.utils.seeds import derive_seed

_FLOORS, _STEEPNESS = (0.0, 0.1, 0.2, 0.3, 0.4), (2.0, 4.0, 8.0, 16.0, 32.0)
_FIT_TOLERANCE = 1e-3


class IrtHint(Guidance):
    """Samples each task in `rounds` rounds, whose responses begin with a fraction h of the solution.

    After each round it fits accuracy = b + (1 - b) sigmoid(k (h + mu)), and the next h is where that meets `target`.
    The first h is the last one used for the task, or else nearly 1. The rounds form one group, and the hints get a
    supervised loss.
    """

    aggregation = TokenMean()

    def __init__(
        self, rounds: PositiveInt = 4, target: Annotated[float, Gt(0), Lt(1)] = 0.5, imitation: NonNegative = 0.001
    ) -> None:
        self.rounds, self.target, self.loss = rounds, target, Imitation(imitation)
        self._imitates = imitation > 0
        self._shares: dict[str, float] = {}

    def start(self, tasks: Sequence[Task]) -> None:
        require_solutions(tasks)

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        rollouts = rollout.roll_out(replace(plan, hints=lambda task, seeds: [self._hint(task)] * len(seeds)))
        groups = rollouts.groups
        seen: list[list[tuple[float, float]]] = [[] for _ in groups]
        latest = groups
        for done in range(1, self.rounds + 1):
            for points, group in zip(seen, latest, strict=True):
                if group.scored and group.task.solution:
                    points.append((self._share_given(group.scored[0], plan), group.pass_rate or 0))
                    self._shares[group.task.id] = next_share(points, self.target)
            if done < self.rounds:
                latest = plan.sampler.sample([hinted(plan, group.task, self._hint(group.task)) for group in groups])
                for group, more in zip(groups, latest, strict=True):
                    group.episodes += more.episodes
        if shares := [share for points in seen for share, _ in points]:
            rollouts = replace(rollouts, metrics={**rollouts.metrics, "guidance/hint_share": fmean(shares)})
        if self._imitates:
            hints = AuxiliaryBatch([_hints_of(group) for group in groups], own_step=False)
            rollouts = replace(rollouts, auxiliary=[*rollouts.auxiliary, hints])
        return rollouts

    def _hint(self, task: Task) -> Hint | None:
        text = beginning(task, self._shares.get(task.id, 1.0))
        return Hint(text, "response") if text else None

    @staticmethod
    def _share_given(episode: Episode, plan: StepPlan) -> float:
        opening = plan.sampler.text.decode(episode.token_ids[episode.response_start : episode.prompt_length])
        return min(1.0, len(opening) / len(episode.task.solution or ""))

    def state_dict(self) -> dict[str, Any]:
        return {"shares": self._shares}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._shares = state["shares"]


def next_share(points: Sequence[tuple[float, float]], target: float) -> float:
    """Fit the curve to (hint fraction, accuracy) points, and return the fraction at which it reaches `target`.

    The fit is by least squares on a grid. If several curves fit equally well, the result is the middle of theirs.
    """
    import numpy as np

    shares, accuracies = np.array([*points, (1.0, 1.0)]).T  # With the whole solution, accuracy is 1.
    floor, steepness, middle = (
        axis.reshape(-1, 1) for axis in np.meshgrid(_FLOORS, _STEEPNESS, np.linspace(-0.5, 1, 61))
    )
    errors = ((floor + (1 - floor) / (1 + np.exp(-steepness * (shares - middle))) - accuracies) ** 2).sum(axis=1)
    rise = ((target - floor) / (1 - floor)).clip(min=1e-9)
    crossings = (middle + np.log(rise / (1 - rise)) / steepness).clip(0, 1)[errors <= errors.min() + _FIT_TOLERANCE]
    return round(float(crossings.min() + crossings.max()) / 2, 6)


def _hints_of(group: Group) -> Group:
    """Turn each distinct hint in the group into a demonstration, without a stop token."""
    shown = {}
    for episode in (episode for episode in group.episodes if episode.opening):
        demonstration = shown[episode.opening] = Episode(
            group.task, derive_seed(episode.seed, "hint"), score=Score(1.0)
        )
        demonstration.append(episode.token_ids[: episode.response_start], Author.PROMPT)
        demonstration.demonstrate(episode.token_ids[episode.response_start : episode.prompt_length])
    return Group(group.task, list(shown.values()))
