"""One-shot critique fine-tuning (Wang et al. 2025): supervised training on critiques of solutions to one problem."""

import random
from collections.abc import Sequence
from dataclasses import replace

from components.data.fingerprint import task_id
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.rollouts.synthesis.critiques import critiques
from components.types import POLICY, AuxiliaryBatch, Group, Task
from components.utils.bounds import PositiveInt

_ORIGIN = "one_shot_cft"


class OneShotCft(RolloutStrategy):
    """The first step samples `solutions` to one task, and `models.teacher` writes `critiques` of each distinct one.

    Those whose verdict is the verifier's become tasks. Each step then trains on -log p of batch.prompts of them.
    """

    roles = ("teacher",)
    proposes_tasks = True
    gives, single_turn_only, trains_on_groups = True, True, False

    def __init__(
        self, solutions: PositiveInt = 100, critiques: PositiveInt = 7, critique_tokens: PositiveInt = 512
    ) -> None:
        self.solutions, self.critiques, self.critique_tokens = solutions, critiques, critique_tokens
        self._made: list[Task] = []

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self._made += [task for task in tasks if task.origin == _ORIGIN]

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = [] if self._made else self._make_tasks(plan)
        chosen = random.Random(plan.seeds(1)[0]).sample(self._made, min(plan.prompts, len(self._made)))
        policy = plan.sampler.role(POLICY)
        shown = [Group(task, [policy.encode(task, task.solution or "")]) for task in chosen]
        return Rollouts([], replaced=groups, auxiliary=[AuxiliaryBatch(shown)])

    def _make_tasks(self, plan: StepPlan) -> list[Group]:
        groups = plan.sampler.sample([plan.request(task, self.solutions) for task in plan.draw(1)])
        distinct = {episode.response: episode for group in groups for episode in group.scored}
        judged = [episode for episode in distinct.values() for _ in range(self.critiques)]
        pairs, teacher = [(each.task, each.response) for each in judged], plan.sampler.role("teacher")
        tasks = []
        for episode, critique in zip(
            judged, critiques(teacher, pairs, plan.seeds(len(pairs)), self.critique_tokens), strict=True
        ):
            if critique.approves == episode.score.solved:
                source, name = episode.task, task_id(critique.question, critique.with_verdict)
                own = {"prompt": critique.question, "solution": critique.with_verdict, "origin": _ORIGIN}
                tasks.append(replace(source, id=name, row=None, given={}, prompt_as_written=None, **own))  # type: ignore[arg-type]
        plan.propose(tasks)
        return groups
