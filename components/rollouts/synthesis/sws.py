"""Self-aware weakness-driven problem synthesis (Liang et al. 2025)."""

from __future__ import annotations

import functools
import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import linear_regression
from typing import TYPE_CHECKING, Any

from components.data.fingerprint import task_id
from components.judges.spec import RewardModelSpec
from components.models.role import filled
from components.rewards.answers.extraction import final_value
from components.rewards.rows import said
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import Task
from components.utils.bounds import Positive, PositiveInt, Share

if TYPE_CHECKING:
    import numpy as np

    from components.judges.classifiers import Embedder

_CONCEPTS = "List up to five concepts that this problem tests, one to a line.\n\n{problem}"
_WRITING = "Write one new problem with a single short answer, on these concepts: {concepts}. Give only the problem."
_RATING = "Is this problem clear, complete and solvable? Reply with perfect, acceptable or bad.\n\n{problem}"
_GRADES = ("perfect", "acceptable", "bad")
_MOST_CONCEPTS, _CONCEPT_TOKENS = 5, 64


class Sws(RolloutStrategy):
    """From `first_step` on, each step writes `problems` new ones from the concepts of the policy's weak tasks.

    A task is weak if its pass rate never exceeded 0.5, and has not risen over two visits or more. A category is drawn
    by its share of weak tasks. `models.writer` names concepts and writes. A problem joins the training data if `judge`
    calls it perfect and `second_judge` at least acceptable, if half of the answers of `solver` agree, which gives its
    label, and if the policy's pass rate on it is from `low` to `high`.
    """

    roles = ("writer", "judge", "second_judge", "solver")
    single_turn_only, proposes_tasks = True, True

    def __init__(
        self,
        embedder: RewardModelSpec,
        first_step: PositiveInt = 20,
        problems: PositiveInt = 8,
        votes: PositiveInt = 8,
        temperature: Positive = 0.2,
        low: Share = 0.25,
        high: Share = 0.75,
        problem_tokens: PositiveInt = 256,
    ) -> None:
        self.embedder, self.first_step, self.problems, self.votes = embedder, first_step, problems, votes
        self.temperature, self.low, self.high, self.problem_tokens = temperature, low, high, problem_tokens
        self._tasks: dict[str, Task] = {}
        self._pass_rates: dict[str, list[float]] = {}
        self._concepts: dict[str, list[str]] = {}

    def start(self, tasks: Sequence[Task]) -> None:
        self._tasks = {task.id: task for task in tasks}

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = plan.sampler.sample(plan.requests(plan.prompts))
        for group in groups:
            if group.attempts and group.task.id in self._tasks:
                self._pass_rates.setdefault(group.task.id, []).append(sum(group.attempts) / len(group.attempts))
        weak = [self._tasks[name] for name, rates in self._pass_rates.items() if is_weak(rates)]
        if plan.step >= self.first_step and weak:
            approved = self._approved(self._written(weak, plan), plan)
            plan.propose(self._of_middling_difficulty(self._labelled(approved, plan), plan))
        return Rollouts(groups, metrics={"tasks/weak": len(weak)})

    def state_dict(self) -> dict[str, Any]:
        return {"pass_rates": self._pass_rates, "concepts": self._concepts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._pass_rates, self._concepts = state["pass_rates"], state["concepts"]

    def _written(self, weak: Sequence[Task], plan: StepPlan) -> list[Task]:
        writer, rng = plan.sampler.role("writer"), random.Random(plan.seeds(1)[0])
        unread = [task for task in weak if task.id not in self._concepts]
        questions = [filled(_CONCEPTS, problem=task.messages[-1]["content"]) for task in unread]
        for task, reply in zip(
            unread, writer.generate(questions, plan.seeds(len(unread)), _CONCEPT_TOKENS), strict=True
        ):
            lines = (
                re.sub(r"^\s*(?:[-*]|\d+[.)])\s", "", line).strip().casefold() for line in said(reply).splitlines()
            )
            self._concepts[task.id] = list(dict.fromkeys(filter(None, lines)))[:_MOST_CONCEPTS]
        if not (weak := [task for task in weak if self._concepts[task.id]]):
            return []
        seen = Counter(self._tasks[name].category for name in self._pass_rates)
        failed = Counter(task.category for task in weak)
        categories = rng.choices(list(failed), [failed[name] / seen[name] for name in failed], k=self.problems)
        prompts = []
        for category in categories:
            lists = [self._concepts[task.id] for task in weak if task.category == category]
            names = list(dict.fromkeys(name for own in lists for name in own))
            vectors = dict(zip(names, self._embed.unit_vectors(names), strict=True))
            prompts.append(filled(_WRITING, concepts=", ".join(draw_concepts(lists, vectors, self.temperature, rng))))
        problems = (
            said(each).strip() for each in writer.generate(prompts, plan.seeds(len(prompts)), self.problem_tokens)
        )
        instruction = weak[0].instruction
        return [
            Task("", f"{problem}\n\n{instruction}".strip(), category=category, origin="sws", instruction=instruction)
            for problem, category in zip(problems, categories, strict=True)
            if problem
        ]

    def _approved(self, tasks: Sequence[Task], plan: StepPlan) -> list[Task]:
        prompts = [filled(_RATING, problem=task.prompt) for task in tasks]
        first, second = (
            plan.sampler.role(name).choice_probabilities(prompts, _GRADES) for name in ("judge", "second_judge")
        )
        grades = zip(tasks, first, second, strict=True)
        return [task for task, a, b in grades if sorted([a.argmax(), b.argmax()]) in ([0, 0], [0, 1])]

    def _labelled(self, tasks: Sequence[Task], plan: StepPlan) -> list[Task]:
        asked = [task for task in tasks for _ in range(self.votes)]
        replies = iter(plan.sampler.role("solver").generate(asked, plan.seeds(len(asked)), plan.decoding.max_tokens))
        labelled = []
        for task in tasks:
            answers = Counter(filter(None, [final_value(said(next(replies))) for _ in range(self.votes)]))
            for answer, count in answers.most_common(1):
                if 2 * count >= self.votes:
                    labelled.append(replace(task, id=task_id(task.prompt, answer), answer=answer))
        return labelled

    def _of_middling_difficulty(self, tasks: Sequence[Task], plan: StepPlan) -> list[Task]:
        groups = plan.sampler.probe([plan.request(task, self.votes) for task in tasks])
        return [each.task for each in groups if each.pass_rate is not None and self.low <= each.pass_rate <= self.high]

    @functools.cached_property
    def _embed(self) -> Embedder:
        from components.judges.classifiers import Embedder

        return Embedder(self.embedder)


def is_weak(pass_rates: Sequence[float]) -> bool:
    if len(pass_rates) < 2 or max(pass_rates) > 0.5:
        return False
    return linear_regression(range(len(pass_rates)), pass_rates).slope <= 1e-12


def concept_chances(
    chosen: Sequence[str], lists: Sequence[Sequence[str]], vectors: Mapping[str, np.ndarray], temperature: float
) -> dict[str, float]:
    """softmax((co-occurrences with the chosen + the cosine to their mean) / temperature), over the other concepts."""
    import numpy as np
    from scipy.special import softmax

    others, mean = [name for name in vectors if name not in chosen], np.mean([vectors[name] for name in chosen], axis=0)
    together = [sum(name in own and other in own for own in lists for other in chosen) for name in others]
    cosines = [vectors[name] @ mean / max(float(np.linalg.norm(mean)), 1e-12) for name in others]
    return dict(zip(others, softmax(np.add(together, cosines) / temperature).tolist(), strict=True))


def draw_concepts(
    lists: Sequence[Sequence[str]], vectors: Mapping[str, np.ndarray], temperature: float, rng: random.Random
) -> list[str]:
    """`lists` has the concepts of each weak task. The first is drawn by how often it occurs."""
    chosen = [rng.choice([name for own in lists for name in own])]
    while len(chosen) < min(_MOST_CONCEPTS, len(vectors)):
        chances = concept_chances(chosen, lists, vectors, temperature)
        chosen += rng.choices(list(chances), list(chances.values()))
    return chosen
