"""The sampler for environments: a rank plays its share of the episodes whole, and then tells the others."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

from components.engines.base import Decoding, Engine
from components.envs.base import Env, Limits
from components.envs.dialogue import DialogueSetup
from components.envs.event_loop import EnvLoop
from components.envs.replies import Replies
from components.models.chat.dialogue import DialogueFormat
from components.rewards.scoring.scorer import Scorer
from components.rollouts.base import GroupRequest, Hint
from components.rollouts.episode_builder import EpisodeBuilder
from components.tools.templates import as_message
from components.types import Episode, Group, Task
from components.utils.notices import notice
from orchestrator.training.devices import out_of_memory_advice
from orchestrator.training.ranks import Ranks
from orchestrator.training.sampler import POLLS_PER_ROUND, SharedSampler
from orchestrator.training.stopwatch import Stopwatch

_PLAYED = [each.name for each in fields(Episode) if each.name not in ("task", "measured")]


class DialogueSampler(SharedSampler):
    def __init__(
        self,
        engine: Engine,
        opener: EpisodeBuilder,
        scorer: Scorer,
        ranks: Ranks,
        stopwatch: Stopwatch,
        env: Env,
        limits: Limits,
        *,
        concurrent: bool,
    ) -> None:
        super().__init__(engine, opener, scorer, ranks, stopwatch, concurrent=concurrent)
        self.format = DialogueFormat(opener.text, functools.partial(as_message, opener.text))
        self._env, self._limits = env, limits
        if limits.history == "append" and self.format.rewrites_history:
            notice(
                "This chat template rewrites earlier turns, as by dropping their reasoning. Here the model reads them "
                "as it wrote them. To train it on what it will read when deployed, set episode.history=template."
            )
        self._hints: dict[int, Hint] = {}
        self._other_seats: dict[int, list[Episode]] = {}
        """By the seed of a game's first episode, until they join its group."""
        self._arenas: dict[Engine, EnvLoop] = {}

    @property
    def single_turn(self) -> SharedSampler:
        parts = self._engine, self._opener, self._scorer, self._ranks, self._stopwatch
        plain = SharedSampler(*parts, concurrent=self._concurrent)
        plain.max_score_time, plain.progress = self.max_score_time, self.progress
        return plain

    def on(self, engine: Engine) -> SharedSampler:
        for earlier in self._arenas.keys() - {self._engine, engine}:  # A blend is made anew in each step.
            self._arenas.pop(earlier).close()
        return super().on(engine)

    def open(self, requests: Sequence[GroupRequest]) -> list[Group]:
        """The environment may give another prompt, which then gets the hint."""
        hinted = (pair for order in requests for pair in zip(order.seeds, order.hints, strict=False))
        self._hints |= {seed: hint for seed, hint in hinted if hint}
        return super().open(requests)

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None = None) -> None:
        due = [episode for episode in episodes if not episode.finished and not self.is_running(episode)]
        self._running |= {episode.seed: (episode, decoding) for episode in due}
        hints, mine = {each.seed: self._hints.pop(each.seed, None) for each in due}, self._ranks.share(due)
        self._arena.drop(hints.keys() - {episode.seed for episode in mine})
        for episode in mine:
            own = Episode.from_plain(episode.task, copy.deepcopy(episode.to_plain()))
            self._arena.submit(own, hints[episode.seed], decoding, budget)

    def advance(self) -> None:
        self._take(lambda: [match for _ in range(POLLS_PER_ROUND) for match in self._arena.poll()])

    def pause_for_update(self, rest: Sequence[Group]) -> None:
        while self._running and not self._concurrent:
            self._take(self._arena.pause)

    def score(self, groups: Sequence[Group]) -> None:
        for group in groups:
            group.episodes += [other for each in group.episodes for other in self._other_seats.pop(each.seed, ())]
        self._arena.drop({episode.seed for group in groups for episode in group.episodes})
        super().score(groups)

    def close(self) -> None:
        for arena in self._arenas.values():
            arena.close()

    def _as_shown(self, episode: Episode) -> Task:
        task = episode.task
        return replace(task, prompt=episode.shown or task.prompt, tools=self._env.tools or task.tools)

    def _wait(self) -> None:
        self.advance() if self._concurrent else self._take(self._play_until_idle)

    @property
    def _arena(self) -> EnvLoop:
        if self._engine not in self._arenas:
            replies = Replies(self.text, self._limits, tuple(self._env.stop), self._engine.stops_early)
            self._arenas[self._engine] = EnvLoop(
                self._engine, self._env, DialogueSetup(self._opener, self.format, replies)
            )
        return self._arenas[self._engine]

    def _play_until_idle(self) -> list[list[Episode]]:
        matches = []
        while self._arena.busy:
            matches += self._arena.poll()
        return matches

    def _take(self, work: Callable[[], list[list[Episode]]]) -> None:
        def own() -> list[list[dict[str, Any]]]:
            return [[episode.to_plain() for episode in match] for match in work()]

        before = self._arena.waited
        with self._stopwatch.phase("generate"), out_of_memory_advice("generating", "Lower episode.max_open."):
            received = self._ranks.join_shares(own)
        self._stopwatch.add("env", self._arena.waited - before)
        for first, *others in received:
            episode, _ = self._running.pop(first["seed"])
            played = Episode.from_plain(episode.task, first if first["outcome"] else copy.deepcopy(first))
            for name in _PLAYED:
                setattr(episode, name, getattr(played, name))
            if others:
                self._other_seats[episode.seed] = [Episode.from_plain(episode.task, other) for other in others]
