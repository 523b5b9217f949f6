"""SPaR (Cheng et al. 2024): a refiner repairs the policy's failures by tree search, and both learn from the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from components.models.role import filled
from components.rewards.rows import said
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.rollouts.preference_pairs import as_pair
from components.rollouts.synthesis.critiques import Critique, critiques
from components.types import POLICY, AuxiliaryBatch, Episode, Group, Task
from components.utils.bounds import PositiveInt

_REFINE = (
    "{prompt}\n\nA response:\n{response}\n\nIts faults:\n{critique}\n\nWrite the response again, changing only those."
)
_REFINER = "refiner"


@dataclass(frozen=True)
class Judged:
    task: Task
    response: str
    critiques: Sequence[Critique]
    request: str = ""
    """The prompt to which the refiner wrote it."""

    @property
    def approval(self) -> float:
        return fmean(critique.approves for critique in self.critiques)

    @property
    def majority(self) -> Critique | None:
        """A critique on the side of the majority, or None in a tie."""
        agreeing = (each for each in self.critiques if each.approves == (self.approval > 0.5))
        return None if self.approval == 0.5 else next(agreeing)


@dataclass(frozen=True)
class Spar(RolloutStrategy):
    """`models.refiner` judges each sample `votes` times, and v is its share of approvals. Ties are dropped.

    One failure of each task is refined breadth first from its critique: `width` children a node, of which a level keeps
    the best `beam`, until one has v > 0.5 or `depth` is reached. The policy gets that response and the failure as a
    pair. The refiner is trained on that refinement, and on a critique of the majority's side for each sample.
    """

    votes: PositiveInt = 5
    width: PositiveInt = 3
    beam: PositiveInt = 2
    depth: PositiveInt = 3
    critique_tokens: PositiveInt = 256
    roles = (_REFINER,)
    gives, single_turn_only, trains_on_groups = True, True, False

    def roll_out(self, plan: StepPlan) -> Rollouts:
        policy, refiner = plan.sampler.role(POLICY), plan.sampler.role(_REFINER)
        groups = plan.sampler.sample(plan.requests(plan.prompts))
        judged = self._judged([(each.task, each.response, "") for group in groups for each in group.episodes], plan)
        remaining, failures = iter(judged), list[tuple[Episode, Judged]]()
        for group in groups:
            own = [(episode, next(remaining)) for episode in group.episodes]
            failures += [(episode, each) for episode, each in own if each.approval < 0.5][:1]
        pairs = []
        shown = [refiner.encode(each.majority.question, each.majority.with_verdict) for each in judged if each.majority]
        for (failure, _), refined in zip(failures, self.refine([each for _, each in failures], plan), strict=True):
            if refined and refined.response != failure.response:
                pairs.append(as_pair(policy.encode(failure.task, refined.response), failure))
                shown.append(refiner.encode(refined.request, refined.response))
        auxiliary = [
            AuxiliaryBatch(pairs, advantages=[1.0, 0.0] * len(pairs)),
            AuxiliaryBatch([Group(each.task, [each]) for each in shown], model=_REFINER),
        ]
        return Rollouts([], groups, auxiliary, metrics={"search/failures": len(failures), "search/pairs": len(pairs)})

    def refine(self, failures: Sequence[Judged], plan: StepPlan) -> list[Judged | None]:
        """For each failure the best refinement of the first level that has an approved one, or None."""
        levels, found = {place: [each] for place, each in enumerate(failures)}, dict[int, Judged]()
        for _ in range(self.depth):
            parents = [(place, node) for place, level in levels.items() for node in level for _ in range(self.width)]
            requests = [
                filled(
                    _REFINE,
                    prompt=node.task.prompt_text,
                    response=node.response,
                    critique=node.majority and node.majority.text,
                )
                for _, node in parents
            ]
            written = plan.sampler.role(_REFINER).generate(
                requests, plan.seeds(len(requests)), plan.decoding.max_tokens
            )
            texts = [
                (node.task, said(reply), request)
                for (_, node), reply, request in zip(parents, written, requests, strict=True)
            ]
            children, levels = self._judged(texts, plan), {}
            for (place, _), child in sorted(zip(parents, children, strict=True), key=lambda pair: -pair[1].approval):
                if child.approval > 0.5:
                    found.setdefault(place, child)
                elif child.majority and place not in found:
                    levels[place] = [*levels.get(place, ()), child][: self.beam]
        return [found.get(place) for place in range(len(failures))]

    def _judged(self, responses: Sequence[tuple[Task, str, str]], plan: StepPlan) -> list[Judged]:
        pairs = [(task, response) for task, response, _ in responses for _ in range(self.votes)]
        found = iter(critiques(plan.sampler.role(_REFINER), pairs, plan.seeds(len(pairs)), self.critique_tokens))
        return [
            Judged(task, text, [next(found) for _ in range(self.votes)], request) for task, text, request in responses
        ]
