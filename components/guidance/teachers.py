"""Demonstrations that take the place of samples in a group, and so get an advantage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from components.data.cells import UnfitRow, column, structured
from components.errors import DataError
from components.guidance.base import Guidance
from components.guidance.solutions import demonstrations, never_solved, require_solutions
from components.losses.aggregation import SeqMeanTokenMean
from components.losses.imitation import MixtureRatio, ShapedImitation
from components.rewards.reference_probability import answer_probabilities
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import Episode, Group, Task
from components.utils.bounds import NonNegative, Positive, PositiveInt


class MultiTeacher(Guidance):
    """In a group without a success, `replaced` samples are replaced by correct solutions.

    They are chosen from the row's solution and its list `solutions`, by how likely the policy finds the answer after
    them. Their loss is -A p / (p + gamma), averaged over each one's tokens and then over them, and added to the
    policy's.
    """

    aggregation = SeqMeanTokenMean()
    min_samples = 2
    scores_demonstrations = True

    def __init__(self, replaced: PositiveInt = 2, gamma: Positive = 0.1) -> None:
        self.replaced, self.loss = replaced, ShapedImitation(gamma)

    def start(self, tasks: Sequence[Task]) -> None:
        if not any(map(_solutions, tasks)):
            require_solutions(tasks)

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        rollouts = rollout.roll_out(plan)
        groups = rollouts.groups
        unsolved = [group for group in groups if never_solved(group)]
        offered = demonstrations(plan, [(group.task, _solutions(group.task)) for group in unsolved])
        ranked = [each for own in offered if len(own) > self.replaced for each in own if each.task.answer]
        contexts = [(each.task, each.response.rpartition(str(each.task.answer))[0] or each.response) for each in ranked]
        likely = dict(zip((each.seed for each in ranked), answer_probabilities(plan.sampler, contexts), strict=True))
        best = [sorted(own, key=lambda each: -likely.get(each.seed, 0))[: self.replaced] for own in offered]
        return replace(rollouts, replaced=[*rollouts.replaced, *_swap_in(unsolved, best)])


class HybridPolicy(Guidance):
    """In every group, one sample is replaced by the row's solution, if that is correct.

    Its loss is -A (1 - p)^gamma × 2 p / (p_old + (p_old + 1) / 2), and is averaged together with the policy's.
    """

    min_samples = 2
    scores_demonstrations = True

    def __init__(self, gamma: NonNegative = 0.5) -> None:
        self.loss = MixtureRatio(gamma)

    def start(self, tasks: Sequence[Task]) -> None:
        require_solutions(tasks)

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        rollouts = rollout.roll_out(plan)
        groups = rollouts.groups
        offered = demonstrations(plan, [(group.task, _solutions(group.task)[:1]) for group in groups])
        return replace(rollouts, replaced=[*rollouts.replaced, *_swap_in(groups, offered)])


def _solutions(task: Task) -> list[str]:
    try:
        listed = structured(column(task, "solutions", "teacher_solutions"), "the solutions' column") or []
    except UnfitRow as fault:
        raise DataError(f"{task.origin}: {fault}.") from None
    texts = [task.solution, *(listed if isinstance(listed, list) else [listed])]
    return list(dict.fromkeys(text for text in texts if isinstance(text, str) and text))


def _swap_in(groups: Sequence[Group], given: Sequence[Sequence[Episode]]) -> list[Group]:
    """Put each group's demonstrations in the place of its last samples, and return the samples that were taken out.

    Samples are independent, so the last ones are a random choice. At least one sample stays in each group.
    """
    replaced = []
    for group, own in zip(groups, given, strict=True):
        if count := min(len(own), len(group.episodes) - 1):
            replaced.append(Group(group.task, group.episodes[-count:]))
            group.episodes[-count:] = own[:count]
    return replaced
