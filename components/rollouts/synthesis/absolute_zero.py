"""Absolute Zero (Zhao et al. 2025): one policy proposes tasks about Python functions, and solves them."""

import random
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from components.data.cells import UnfitRow
from components.data.generated.triplets import INDUCTION, KINDS, triplet_task
from components.rewards.answers.blocks import last_fenced
from components.rewards.rows import said
from components.rewards.triplets import MALFORMED, NO_VALUE, WRONG, Call, Triplet, as_tuple, literal, results_of
from components.rollouts.base import Admission, Rollouts, RolloutStrategy, StepPlan
from components.sandbox.runner import Runner
from components.sandbox.spec import Sandbox
from components.types import POLICY, AuxiliaryBatch, Episode, Group, Score, Task
from components.utils.bounds import PositiveInt

_IDENTITY = Triplet("deduction", "def f(x):\n    return x", ("'Hello'",), ("'Hello'",))
_UNREPEATABLE = re.compile(
    r"\b(?:time|datetime|random|secrets|uuid|os|sys|subprocess|multiprocessing|threading|logging)\b"
)
_NEW_PROGRAM = (
    "{examples}\n\nWrite a new Python function f that is unlike these, in a block that opens with ```python. "
    "Then give arguments for it in a block that opens with ```input. A solver will have to {goal}."
)
_GOALS = {"deduction": "predict the output", "abduction": "find the arguments from the output"}
_NEW_INPUTS = (
    "```python\n{program}\n```\nGive {count} different arguments for f, one call's to a line, in a block that opens "
    "with ```input. A solver will have to write f from half of them and their results."
)


class AbsoluteZero(RolloutStrategy):
    """Each step proposes batch.prompts tasks, of three kinds in turn, and solves as many, the newest first.

    A proposal has to run in the sandbox, give the same output twice, and use no clock, randomness or processes. It then
    joins the training data. With p from `attempts` untrained solutions, it earns 1 - p if 0 < p < 1, and else -0.5. An
    invalid one earns -1.
    """

    single_turn_only, proposes_tasks, writes_prompts = True, True, True

    def __init__(
        self,
        sandbox: Sandbox = Sandbox(timeout=10.0),  # noqa: B008
        attempts: PositiveInt = 8,
        examples: PositiveInt = 6,
        induction_inputs: PositiveInt = 10,
    ) -> None:
        self.sandbox, self.attempts = sandbox, attempts
        self.examples, self.induction_inputs = examples, induction_inputs
        self._pool: list[Triplet] = []

    def start(self, tasks: Sequence[Task]) -> None:
        Runner(self.sandbox).require()
        self.add_tasks(tasks)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            with suppress(UnfitRow):
                self._pool.append(Triplet.of(task))

    def roll_out(self, plan: StepPlan) -> Rollouts:
        proposals, tasks = self._propose(plan)
        admissions = dict(zip(tasks, plan.propose(list(tasks.values())), strict=True))
        usable = [place for place, admission in admissions.items() if admission.is_usable]
        tried = plan.sampler.probe([plan.request(tasks[place], self.attempts) for place in usable])
        for place, group in zip(usable, tried, strict=True):
            proposals[place].score = Score(None if group.pass_rate is None else learnability(group.pass_rate))
        newest = [tasks[place] for place in usable if admissions[place] == Admission.ADDED]
        requests = [plan.request(task, plan.samples) for task in newest] + plan.requests(plan.prompts - len(newest))
        groups = plan.sampler.sample(requests)
        for episode in (episode for group in groups for episode in group.episodes):
            episode.role = f"solver_{episode.task.category}" if episode.task.category in KINDS else "solver"
        return Rollouts(
            groups, auxiliary=[AuxiliaryBatch([Group(each.task, [each]) for each in proposals], own_step=False)]
        )

    def _propose(self, plan: StepPlan) -> tuple[list[Episode], dict[int, Task]]:
        """The proposer's episodes, scored as invalid, and by their place the task of each that is valid."""
        seeds, pool = plan.seeds(plan.prompts), self._pool or [_IDENTITY]
        kinds = [KINDS[(plan.step + place) % len(KINDS)] for place in range(len(seeds))]
        shown = [random.Random(seed).sample(pool, min(self.examples, len(pool))) for seed in seeds]
        prompts = list(map(self._prompt, kinds, shown))
        episodes = plan.sampler.role(POLICY).generate(
            prompts, seeds, plan.decoding.max_tokens, plan.decoding.temperature
        )
        episodes = [
            replace(each, role=f"proposer_{kind}", score=Score(MALFORMED))
            for each, kind in zip(episodes, kinds, strict=True)
        ]
        read = (
            self.read(said(each), kind, own[0].program) for each, kind, own in zip(episodes, kinds, shown, strict=True)
        )
        calls = {place: call for place, call in enumerate(read) if call}
        with closing(Runner(self.sandbox)) as runner:
            ran = results_of(runner, [(program, inputs * 2) for program, inputs in calls.values()])
        tasks = {}
        for (place, (program, inputs)), results in zip(calls.items(), ran, strict=True):
            if results is None:
                episodes[place].score = Score(None, detail="the sandbox did not start")
            elif results[: len(inputs)] == results[len(inputs) :] and all(
                literal(each) not in (NO_VALUE, None) for each in results
            ):
                tasks[place] = triplet_task(kinds[place], program, inputs, list(map(str, results[: len(inputs)])))
        return episodes, tasks

    def _prompt(self, kind: str, shown: Sequence[Triplet]) -> str:
        if kind == INDUCTION:
            return _NEW_INPUTS.format(program=shown[0].program, count=self.induction_inputs)
        examples = "\n\n".join(f"```python\n{each.program}\n```\n```input\n{each.inputs[0]}\n```" for each in shown)
        return _NEW_PROGRAM.format(examples=examples, goal=_GOALS[kind])

    def read(self, response: str, kind: str, pooled_program: str) -> Call | None:
        """The program and the inputs of a proposal, or None if it is malformed or names a forbidden module."""
        given = (last_fenced(response, ("input",)) or "").strip()
        if kind == INDUCTION:
            lines = tuple(dict.fromkeys(line.strip() for line in given.splitlines() if line.strip()))
            program = pooled_program
            inputs = lines[: self.induction_inputs] if len(lines) >= self.induction_inputs else ()
        else:
            program, inputs = (last_fenced(response, ("python", "py")) or "").strip(), (given,)
        is_sound = program and inputs and not _UNREPEATABLE.search(program)
        return (
            (program, inputs) if is_sound and all(literal(as_tuple(each)) is not NO_VALUE for each in inputs) else None
        )


def learnability(pass_rate: float) -> float:
    return 1 - pass_rate if 0 < pass_rate < 1 else WRONG
