"""Turns orders into scored groups, each rank generating and scoring its share."""

import itertools
from collections.abc import Sequence

from components.engines.base import Engine, Request
from components.models.prompts import PromptFormat
from components.rewards.scorer import Scorer
from components.rollouts.base import Order
from components.types import Author, Episode, Group, Score, Stateful
from orchestrator.training.devices import out_of_memory_advice
from orchestrator.training.ranks import Ranks
from orchestrator.training.stopwatch import Stopwatch


class SharedSampler:
    def __init__(self, engine: Engine, prompts: PromptFormat, scorer: Scorer, ranks: Ranks, watch: Stopwatch) -> None:
        self._engine = engine
        self._prompts = prompts
        self._scorer = scorer
        self._ranks = ranks
        self._watch = watch

    def sample(self, orders: Sequence[Order]) -> list[Group]:
        with self._watch.phase("generate"), out_of_memory_advice("generating", "Lower engine.max_sequences."):
            episodes = self._ranks.join_shares(lambda: self._generate(orders))
        remaining = iter(episodes)
        groups = [Group(order.task, list(itertools.islice(remaining, len(order.seeds)))) for order in orders]
        with self._watch.phase("score"):
            scores = self._ranks.join_shares(lambda: self._score(groups))
        for episode, score in zip(episodes, scores, strict=True):
            episode.score = score
        return groups

    def _generate(self, orders: Sequence[Order]) -> list[Episode]:
        prompts = map(tuple, self._prompts.encode([order.task for order in orders]))
        wanted = [
            (order.task, Request(prompt, seed, order.decoding))
            for order, prompt in zip(orders, prompts, strict=True)
            for seed in order.seeds
        ]
        mine = self._ranks.share(wanted)
        episodes = []
        for (task, request), done in zip(mine, self._engine.generate([request for _, request in mine]), strict=True):
            text = self._prompts.decode(done.tokens)
            episode = Episode(task, request.seed, stop_reason=done.stop_reason, response=text)
            episode.append(request.prompt, Author.PROMPT)
            episode.append_turn(done.tokens, done.logprobs, request.decoding.temperature, done.versions)
            episodes.append(episode)
        return episodes

    def _score(self, groups: Sequence[Group]) -> list[Score]:
        """Groups stay whole. A reward with state sees them all on rank 0, whose state is the one that is saved."""
        if isinstance(self._scorer.reward, Stateful):
            mine = groups if self._ranks.leads else []
        else:
            mine = self._ranks.share(groups)
        episodes = [episode for group in mine for episode in group.episodes]
        if episodes:
            self._scorer.score(episodes)
        return [episode.score for episode in episodes]
