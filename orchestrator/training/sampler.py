"""Turns orders into scored groups, each rank generating and scoring its share."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from components.engines.base import Completion, Decoding, Engine, Request
from components.models.prompts import PromptFormat
from components.rewards.scorer import Scorer
from components.rollouts.base import Order
from components.seeds import derive_seed
from components.types import Author, Episode, Group, Score, Stateful, StopReason
from orchestrator.training.devices import out_of_memory_advice
from orchestrator.training.ranks import Ranks
from orchestrator.training.stopwatch import Stopwatch

_POLLS_PER_ROUND = 4
"""Between two exchanges among the ranks. A count rather than a time, so that a run can be repeated."""


class SharedSampler:
    def __init__(
        self, engine: Engine, prompts: PromptFormat, scorer: Scorer, ranks: Ranks, watch: Stopwatch, *, concurrent: bool
    ) -> None:
        self._engine = engine
        self._prompts = prompts
        self._scorer = scorer
        self._ranks = ranks
        self._watch = watch
        self._concurrent = concurrent
        self._running: dict[int, tuple[Episode, Decoding]] = {}
        """Every rank's, by the episode's seed."""
        self._seed_of_ticket: dict[int, int] = {}
        """This rank's."""

    def sample(self, orders: Sequence[Order]) -> list[Group]:
        groups = self.open(orders)
        for decoding, run in itertools.groupby(zip(orders, groups, strict=True), key=lambda pair: pair[0].decoding):
            self.start([episode for _, group in run for episode in group.episodes], decoding)
        # While servers generate, this process is free to score. A reward with state needs a fixed order instead.
        overlap = self._concurrent and not isinstance(self._scorer.reward, Stateful)
        waiting = groups
        while waiting:
            self.advance() if self._concurrent else self._receive(self._poll_until_idle)
            ended = [not any(map(self.is_running, group.episodes)) for group in waiting]
            if all(ended) or (overlap and any(ended)):
                self.score(list(itertools.compress(waiting, ended)))
                waiting = [group for group, done in zip(waiting, ended, strict=True) if not done]
        return groups

    def open(self, orders: Sequence[Order]) -> list[Group]:
        groups = [Group(order.task, [Episode(order.task, seed) for seed in order.seeds]) for order in orders]
        for group, prompt in zip(groups, self._prompts.encode([order.task for order in orders]), strict=True):
            for episode in group.episodes:
                episode.append(prompt, Author.PROMPT)
        return groups

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        due = [episode for episode in episodes if not episode.finished and not self.is_running(episode)]
        self._running |= {episode.seed: (episode, decoding) for episode in due}
        mine = self._ranks.share(due)
        with self._watch.phase("generate"):
            tickets = self._engine.submit([_request(episode, decoding, budget) for episode in mine])
        self._seed_of_ticket |= {ticket: episode.seed for ticket, episode in zip(tickets, mine, strict=True)}

    def is_running(self, episode: Episode) -> bool:
        return episode.seed in self._running

    def advance(self) -> None:
        self._receive(lambda: [done for _ in range(_POLLS_PER_ROUND) for done in self._engine.poll()])

    def step_aside(self) -> None:
        if self._running and not self._concurrent:
            self._receive(lambda: self._engine.abort(list(self._seed_of_ticket)))

    def score(self, groups: Sequence[Group]) -> None:
        with self._watch.phase("score"):
            scores = self._ranks.join_shares(lambda: self._score_share(groups))
        for episode, score in zip((episode for group in groups for episode in group.episodes), scores, strict=True):
            episode.score = score

    def _poll_until_idle(self) -> list[Completion]:
        completions: list[Completion] = []
        while len(completions) < len(self._seed_of_ticket):
            completions += self._engine.poll()
        return completions

    def _receive(self, work: Callable[[], list[Completion]]) -> None:
        """Give every rank's completions to their episodes."""

        def own() -> list[tuple[int, Completion, str]]:
            completions = work()
            seeds = [self._seed_of_ticket.pop(done.ticket) for done in completions]
            return [(seed, done, self._text(seed, done)) for seed, done in zip(seeds, completions, strict=True)]

        with self._watch.phase("generate"), out_of_memory_advice("generating", "Lower engine.max_sequences."):
            received = self._ranks.join_shares(own)
        for seed, done, text in received:
            episode, decoding = self._running.pop(seed)
            episode.append_turn(done.tokens, done.logprobs, decoding.temperature, done.versions)
            only_paused = done.stop_reason == StopReason.LENGTH and episode.length < decoding.max_tokens
            episode.stop_reason, episode.response = StopReason.ABORTED if only_paused else done.stop_reason, text

    def _text(self, seed: int, done: Completion) -> str:
        episode, _ = self._running[seed]
        return self._prompts.decode([*(episode.tokens[position] for position in episode.sampled), *done.tokens])

    def _score_share(self, groups: Sequence[Group]) -> list[Score]:
        """Groups stay whole. A reward with state sees them all on rank 0, whose state is the one that is saved."""
        if isinstance(self._scorer.reward, Stateful):
            mine = groups if self._ranks.leads else []
        else:
            mine = self._ranks.share(groups)
        episodes = [episode for group in mine for episode in group.episodes]
        if episodes:
            self._scorer.score(episodes)
        return [episode.score for episode in episodes]


def _request(episode: Episode, decoding: Decoding, budget: int | None) -> Request:
    """A continuation gets a stream of its own: the episode's first would repeat its numbers."""
    room = decoding.max_tokens - episode.length
    seed = derive_seed(episode.seed, "from", episode.length) if episode.length else episode.seed
    return Request(tuple(episode.tokens), seed, dataclasses.replace(decoding, max_tokens=min(room, budget or room)))
