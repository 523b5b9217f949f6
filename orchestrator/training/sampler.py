"""Turns requests into scored groups, each rank generating and scoring its share."""

import copy
import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from components.engines.base import Completion, Decoding, Engine, Request
from components.engines.native.engine import NativeEngine
from components.engines.native.guided import Blend
from components.errors import ConfigError
from components.models.chat.prompts import PromptFormat
from components.models.run_context import Progress
from components.rewards.base import Reward
from components.rewards.scoring.scorer import Scorer
from components.rollouts.base import GroupRequest, Hint
from components.rollouts.episode_builder import EpisodeBuilder
from components.types import Episode, Group, Score, Source, StopReason, Task
from components.types.needs import Key
from components.utils.seeds import derive_seed
from orchestrator.training.devices import out_of_memory_advice
from orchestrator.training.ranks import Ranks
from orchestrator.training.stopwatch import Stopwatch

POLLS_PER_ROUND = 4
"""Between two exchanges among the ranks. A count rather than a time, so that a run can be repeated."""

_HUNG = "Scoring one batch took longer than guard.max_score_time. Mend the reward or raise that, then resume."


class SharedSampler:
    def __init__(
        self,
        engine: Engine,
        opener: EpisodeBuilder,
        scorer: Scorer,
        ranks: Ranks,
        stopwatch: Stopwatch,
        *,
        concurrent: bool,
    ) -> None:
        self.text: PromptFormat = opener.text
        self.read: Callable[[Sequence[Episode], Collection[Key]], None]
        self.native_engine: Callable[[], NativeEngine]
        """With the policy's present weights. Both are set by whoever places the models."""
        self.progress = Progress()
        """Shared with every sampler that is made from this one."""
        self.start_engine: Engine | None = None
        self.max_score_time: float | None = None
        self._spent: Counter[str] = Counter()
        """Shared with every sampler that is made from this one."""
        self.probed: Counter[str] = Counter()
        self._engine = engine
        self._opener = opener
        self._scorer = scorer
        self._ranks = ranks
        self._stopwatch = stopwatch
        self._concurrent = concurrent
        self._running: dict[int, tuple[Episode, Decoding]] = {}
        """Every rank's, by the episode's seed."""
        self._seed_of_ticket: dict[int, int] = {}
        """This rank's."""

    @property
    def starting(self) -> "SharedSampler":
        if not self.start_engine:
            raise ConfigError("To sample from the starting model, list Need.START_SAMPLES in the class's `needs`.")
        return self.on(self.start_engine)

    @property
    def single_turn(self) -> "SharedSampler":
        return self

    def blended(self, share: float) -> "SharedSampler":
        start, own = self.starting._engine, self.native_engine()
        assert isinstance(start, NativeEngine)
        return self.on(own.guided(lambda: Blend([(own.decoder(), 1 - share), (start.decoder(), share)])))

    def on(self, engine: Engine) -> "SharedSampler":
        """With another engine in this process."""
        other = copy.copy(self)
        other._engine, other._concurrent, other._running, other._seed_of_ticket = engine, False, {}, {}
        return other

    def take_spent(self) -> dict[str, int]:
        """The tokens that judges have used since the last call, as a metric."""
        spent = dict(+self._spent)
        self._spent.clear()
        return spent

    def scored_by(self, reward: Reward) -> "SharedSampler":
        other = copy.copy(self)
        other._scorer = self._scorer.with_reward(reward)
        return other

    def sample(self, requests: Sequence[GroupRequest]) -> list[Group]:
        groups = self.open(requests)
        for decoding, run in itertools.groupby(zip(requests, groups, strict=True), key=lambda pair: pair[0].decoding):
            self.start([episode for _, group in run for episode in group.episodes], decoding)
        # While servers generate, this process is free to score. A reward with state needs a fixed order instead.
        overlap = self._concurrent and not self._scorer.stateful
        waiting = groups
        while waiting:
            self._wait()
            ended = [not any(map(self.is_running, group.episodes)) for group in waiting]
            if all(ended) or (overlap and any(ended)):
                self.score(list(itertools.compress(waiting, ended)))
                waiting = [group for group, done in zip(waiting, ended, strict=True) if not done]
        return groups

    def probe(self, requests: Sequence[GroupRequest]) -> list[Group]:
        groups = self.sample(requests)
        self.probed["tokens"] += sum(episode.generated for group in groups for episode in group.episodes)
        return groups

    def open(self, requests: Sequence[GroupRequest]) -> list[Group]:
        return self._opener.open(requests)

    def demonstration(self, task: Task, response: str, seed: int) -> Episode | None:
        return self._opener.demonstration(task, response, seed)

    def hinted_prompt(self, episode: Episode, hint: str, decoding: Decoding) -> list[int] | None:
        order = GroupRequest(self._as_shown(episode), [0], decoding, [Hint(hint, source=Source.ADOPTED)])
        return self._opener.open([order])[0].episodes[0].sampling_prompt

    def measure(self, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
        if episodes:
            self.read(episodes, needs)

    def generate(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        self.start(episodes, decoding, budget)
        while any(map(self.is_running, episodes)):
            self._wait()

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        due = [episode for episode in episodes if not episode.finished and not self.is_running(episode)]
        for episode in due:
            if _room(episode, decoding) < 1:  # A curriculum has lowered the limit since it began.
                episode.stop_reason = StopReason.LENGTH
        due = [episode for episode in due if not episode.finished]
        self._running |= {episode.seed: (episode, decoding) for episode in due}
        mine = self._ranks.share(due)
        with self._stopwatch.phase("generate"):
            tickets = self._engine.submit([_request(episode, decoding, budget) for episode in mine])
        self._seed_of_ticket |= {ticket: episode.seed for ticket, episode in zip(tickets, mine, strict=True)}

    def is_running(self, episode: Episode) -> bool:
        return episode.seed in self._running

    def advance(self) -> None:
        self._receive(lambda: [done for _ in range(POLLS_PER_ROUND) for done in self._engine.poll()])

    def pause_for_update(self, rest: Sequence[Group]) -> None:
        if self._running and not self._concurrent:
            self._receive(lambda: self._engine.abort(list(self._seed_of_ticket)))

    def score(self, groups: Sequence[Group]) -> None:
        with self._stopwatch.phase("score"):
            self._scorer.measure(groups, self)
            scores = self._ranks.join_shares(lambda: self._score_share(groups))
        for episode, score in zip((episode for group in groups for episode in group.episodes), scores, strict=True):
            episode.score = score
            self._spent["tokens/judge"] += score.judge_tokens

    def _as_shown(self, episode: Episode) -> Task:
        return episode.task

    def _wait(self) -> None:
        self.advance() if self._concurrent else self._receive(self._poll_until_idle)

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

        with self._stopwatch.phase("generate"), out_of_memory_advice("generating", "Lower engine.max_sequences."):
            received = self._ranks.join_shares(own)
        for seed, done, text in received:
            episode, decoding = self._running.pop(seed)
            episode.append_turn(done.tokens, done.logprobs, decoding.temperature, done.versions)
            only_paused = done.stop_reason == StopReason.LENGTH and _room(episode, decoding) > 0
            episode.stop_reason, episode.response = StopReason.ABORTED if only_paused else done.stop_reason, text

    def _text(self, seed: int, done: Completion) -> str:
        episode, _ = self._running[seed]
        return self.text.decode([*episode.tokens[episode.response_start :], *done.tokens])

    def _score_share(self, groups: Sequence[Group]) -> list[Score]:
        """Groups stay whole. A reward with state sees them all on rank 0, whose state is the one that is saved."""
        on_leader = groups if self._ranks.leads else []
        mine = on_leader if self._scorer.stateful else self._ranks.share(groups)
        episodes = [episode for group in mine for episode in group.episodes]
        if episodes:
            with self._ranks.stop.deadline(self.max_score_time, _HUNG):
                self._scorer.score(episodes)
        return [episode.score for episode in episodes]


def _room(episode: Episode, decoding: Decoding) -> int:
    return decoding.max_tokens - episode.response_length


def _request(episode: Episode, decoding: Decoding, budget: int | None) -> Request:
    """A continuation gets a stream of its own: the episode's first would repeat its numbers."""
    room, tokens = _room(episode, decoding), episode.tokens[:]
    if episode.sampling_prompt is not None:
        tokens = [*episode.sampling_prompt, *tokens[episode.response_start :]]
    seed = derive_seed(episode.seed, "from", episode.length) if episode.length else episode.seed
    decoding = dataclasses.replace(decoding, max_tokens=min(room, budget or room))
    return Request(tuple(tokens), seed, decoding, episode.task.images)
