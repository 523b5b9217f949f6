"""Preference pairs of actions from Monte Carlo tree search, for a step-level Q model (Zhai et al. 2024)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.rollouts.preference_pairs import as_pair
from components.types import AuxiliaryBatch, Episode, Group
from components.utils.bounds import PositiveInt


@dataclass(eq=False)
class ActionNode:
    episode: Episode
    """It has the node's action as its only turn."""
    parent: ActionNode | None = None
    children: list[ActionNode] = field(default_factory=list)
    total: float = 0.0
    visits: int = 0

    @property
    def value(self) -> float:
        return self.total / self.visits

    @property
    def is_exhausted(self) -> bool:
        """Whether every way on from here has been played to its end."""
        return self.episode.finished or (bool(self.children) and all(each.is_exhausted for each in self.children))

    def selected(self) -> ActionNode:
        """The node to expand next, by UCT."""
        if not self.children:
            return self

        def bound(child: ActionNode) -> float:
            return child.value + math.sqrt(2 * math.log(self.visits) / child.visits) if child.visits else math.inf

        return max((child for child in self.children if not child.is_exhausted), key=bound).selected()

    def back_up(self, ended: Episode) -> None:
        if ended.score.reward is not None:
            self.total += ended.score.reward if ended.score.solved else -1.0
            self.visits += 1
            if self.parent:
                self.parent.back_up(ended)

    def pairs(self) -> Iterator[Group]:
        """Along the best path, each node's best and worst child, unless they are tied."""
        if visited := [child for child in self.children if child.visits and child.episode.length]:
            best, worst = (pick(visited, key=lambda child: child.value) for pick in (max, min))
            if best.value > worst.value and best.episode.token_ids != worst.episode.token_ids:
                yield as_pair(best.episode, worst.episode)
            yield from best.pairs()


@dataclass(frozen=True)
class StepQSearch(RolloutStrategy):
    """Each of `iterations` expands one node by `width` actions, and plays one of them to the end.

    Nodes are selected by value + √(2 ln n(parent) / n). A value is the mean of the rewards under the node, with -1 for
    a failure. `models.q_model` is trained on pairs of actions along the best path.
    """

    iterations: PositiveInt = 70
    width: PositiveInt = 5
    roles = ("q_model",)
    resumes, trains_on_groups = True, False

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = plan.sampler.open(replace(plan, samples=1).requests(plan.prompts))
        roots = [ActionNode(group.episodes.pop()) for group in groups]
        for _ in range(self.iterations):
            searching = [
                (group, root.selected()) for group, root in zip(groups, roots, strict=True) if not root.is_exhausted
            ]
            self._expand(searching, plan)
        pairs = [pair for root in roots for pair in root.pairs()]
        return Rollouts([], groups, [AuxiliaryBatch(pairs, model="q_model")], metrics={"search/pairs": len(pairs)})

    def _expand(self, searching: list[tuple[Group, ActionNode]], plan: StepPlan) -> None:
        sampler = plan.sampler
        for _, node in searching:
            node.children = [ActionNode(_continued(node.episode, seed), node) for seed in plan.seeds(self.width)]
        actions = [child.episode for _, node in searching for child in node.children]
        sampler.generate(actions, replace(plan.decoding, one_turn=True))
        sampler.discard([episode for episode in actions if not episode.finished])
        played = []
        for _, node in searching:
            going_on = [child for child in node.children if not child.episode.finished][:1]
            ended = [(child, child.episode) for child in node.children if child.episode.finished]
            played.append(ended + [(child, _continued(child.episode, *plan.seeds(1))) for child in going_on])
        sampler.generate([episode for own in played for _, episode in own], plan.decoding)
        sampler.score([Group(own[0][1].task, [episode for _, episode in own]) for own in played])
        for (group, _), own in zip(searching, played, strict=True):
            for child, episode in own:
                child.back_up(episode)
                group.episodes.append(episode)


def _continued(episode: Episode, seed: int) -> Episode:
    return episode.branch(episode.length, seed, trained=False)
