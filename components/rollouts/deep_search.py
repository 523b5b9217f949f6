"""DeepSearch (Wu et al. 2025): Monte Carlo tree search over pieces of a response, within training."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from components.advantages.deep_search import NODE_SCORES, outcome
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import Episode, Group, Source
from components.utils.bounds import NonNegative, PositiveInt, Share

_LEAST_WEIGHT, _QUALITY_WEIGHT, _DEPTH_WEIGHT, _USUAL_DEPTH = 0.1, 0.4, 0.01, 64


@dataclass(eq=False)
class Node:
    episode: Episode
    parent: Node | None = None
    depth: int = 0
    q: float = 0.0
    visits: int = 1
    is_expanded: bool = False

    def path(self) -> Iterator[Node]:
        """Yields this node and then its ancestors."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def back_up(self, value: float) -> None:
        """From this leaf. A failure never lowers a node that has led to a success."""
        for node in self.path():
            node.visits += 1
            weighted = value * max((node.depth + 1) / (self.depth + 1), _LEAST_WEIGHT)
            if node.q * value >= 0:
                node.q += weighted
            elif value > 0:
                node.q = weighted

    @property
    def surprise(self) -> float:
        """The mean -lp of its own tokens."""
        return -float(self.episode.of_sampled(self.episode.logprobs)[self.episode.inherited :].mean())


@dataclass(eq=False)
class _Tree:
    group: Group
    root: Node
    current: Node
    nodes: list[Node] = field(default_factory=list)
    leaves: list[Node] = field(default_factory=list)
    outcomes: list[bool] = field(default_factory=list)
    """Of every response that was finished, kept or not."""


class DeepSearch(RolloutStrategy):
    """A node has `node_tokens` tokens and `width` children. The search descends until children finish, and keeps one.

    That is a correct one if there is any, and of those the one with the lowest mean -lp. Its value, ±1, is backed up.
    The search restarts at the unexpanded node with the highest 0.4 tanh(q / n of its parent) + 0.01 √(depth / 64) +
    uncertainty × its mean -lp, until it has batch.samples responses. A task with 0 < p <= `cache_below` keeps its
    successes, and from then on has them in a plainly sampled group.
    """

    min_samples, resumes, single_turn_only = 2, True, True

    def __init__(
        self,
        node_tokens: PositiveInt = 256,
        width: PositiveInt = 8,
        uncertainty: NonNegative = 0.0,
        cache_below: Share = 0.25,
    ) -> None:
        self.node_tokens, self.width, self.uncertainty, self.cache_below = node_tokens, width, uncertainty, cache_below
        self._cache: dict[str, list[dict[str, Any]]] = {}

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = plan.sampler.open(plan.requests(plan.prompts))
        cached = [group for group in groups if group.task.id in self._cache]
        roots = [(group, Node(group.episodes[0])) for group in groups if group.task.id not in self._cache]
        trees = [_Tree(group, root, root) for group, root in roots]
        self._sample_beside_cache(cached, plan)
        while searching := [tree for tree in trees if len(tree.leaves) < len(tree.group.episodes)]:
            self._expand(searching, plan)
        for tree in trees:
            self._conclude(tree, plan)
        outcomes = [each for tree in trees for each in tree.outcomes]
        return Rollouts(groups, metrics={"search/pass_rate": fmean(outcomes)} if outcomes else {})

    def priority(self, node: Node) -> float:
        assert node.parent
        quality = math.tanh(node.parent.q / node.parent.visits)
        depth = math.sqrt(node.depth / _USUAL_DEPTH)
        return _QUALITY_WEIGHT * quality + _DEPTH_WEIGHT * depth + self.uncertainty * node.surprise

    def step_metrics(self) -> Mapping[str, float]:
        return {"search/cached_tasks": len(self._cache)}

    def state_dict(self) -> dict[str, Any]:
        return {"cache": self._cache}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._cache = state["cache"]

    def _expand(self, trees: list[_Tree], plan: StepPlan) -> None:
        all_children = []
        for tree in trees:
            parent, tree.current.is_expanded = tree.current, True
            branches = (parent.episode.branch(parent.episode.length, seed) for seed in plan.seeds(self.width))
            all_children.append([Node(episode, parent, parent.depth + 1) for episode in branches])
            tree.nodes += all_children[-1]
        plan.sampler.generate(
            [node.episode for children in all_children for node in children], plan.decoding, self.node_tokens
        )
        finished = [[node for node in children if node.episode.finished] for children in all_children]
        plan.sampler.score([Group(own[0].episode.task, [node.episode for node in own]) for own in finished if own])
        for tree, children, ended in zip(trees, all_children, finished, strict=True):
            if not ended:
                tree.current = children[0]  # New children are tied under UCT, and the first is a random one.
                continue
            scored = [node for node in ended if node.episode.score.reward is not None]
            tree.outcomes += [outcome(node.episode) > 0 for node in scored]
            tree.leaves.append(max(scored or ended, key=lambda node: (outcome(node.episode), -node.surprise)))
            if scored:
                tree.leaves[-1].back_up(outcome(tree.leaves[-1].episode))
            frontier = (node for node in tree.nodes if not (node.is_expanded or node.episode.finished))
            tree.current = max(frontier, key=self.priority, default=tree.root)

    def _conclude(self, tree: _Tree, plan: StepPlan) -> None:
        import numpy as np

        plan.sampler.discard([node.episode for node in tree.nodes if node not in tree.leaves])
        tree.group.episodes = [leaf.episode for leaf in tree.leaves]
        for leaf in tree.leaves:
            scores = leaf.episode.measured[NODE_SCORES] = np.full(leaf.episode.length, outcome(leaf.episode))
            for node in list(leaf.path())[1:-1]:
                scores[node.episode.inherited : node.episode.length] = math.tanh(node.q)
        if any(tree.outcomes) and fmean(tree.outcomes) <= self.cache_below:
            self._cache[tree.group.task.id] = [each.to_plain() for each in tree.group.scored if outcome(each) > 0]

    def _sample_beside_cache(self, groups: list[Group], plan: StepPlan) -> None:
        for group in groups:
            for place, plain in enumerate(self._cache[group.task.id][: len(group.episodes) - 1]):
                fresh, old = group.episodes[place], Episode.from_plain(group.task, plain)
                # With a sampling prompt it counts as aided, and so not as an attempt of today's policy.
                prompt = old.sampling_prompt or old.token_ids[: old.response_start]
                own = {"seed": fresh.seed, "group": fresh.group, "inherited": old.length, "sampling_prompt": prompt}
                group.episodes[place] = replace(old, source=Source.BORROWED, routes={}, **own)  # type: ignore[arg-type]
        plan.sampler.generate([episode for group in groups for episode in group.episodes], plan.decoding)
        plan.sampler.score(groups)
