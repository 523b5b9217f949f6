"""Generating in an environment. A copy of each episode is played, and handed back when it pauses or ends."""

from collections.abc import Sequence
from dataclasses import fields

from components.engines.base import Decoding
from components.envs.agents.loop import AgentLoop
from components.envs.event_loop import EnvLoop
from components.rollouts.base import Hint
from components.types import Episode, Group
from orchestrator.controller.engine_pool import EnginePool
from orchestrator.controller.responses import POLLS_PER_ROUND

_PLAYED = [each.name for each in fields(Episode) if each.name not in ("task", "measured")]
_POLLS_PER_EXCHANGE = 8
"""While the controller only waits for several ranks. After each token they would all wait for the slowest."""


class Dialogues:
    """The episodes that are running on one engine, with the same calls as `Responses`."""

    def __init__(
        self, loop: EnvLoop | AgentLoop, pool: EnginePool, hints: dict[int, Hint], *, concurrent: bool, ranks: int
    ) -> None:
        self._loop, self._pool, self._hints, self._concurrent = loop, pool, hints, concurrent
        self._polls_while_waiting = _POLLS_PER_EXCHANGE if ranks > 1 and not concurrent else 1
        self.running: dict[int, Episode] = {}
        self._other_players: dict[int, list[Episode]] = {}
        """By the seed of a game's first episode, until they join its group."""

    @property
    def waited(self) -> float:
        return self._loop.waited

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None) -> None:
        for episode in episodes:
            self.running[episode.seed] = episode
            self._loop.submit(episode.copy(), self._hints.pop(episode.seed, None), decoding, budget)

    def advance(self, *, generates: bool = True) -> list[Episode]:
        """Return the episodes that have stopped running. Without `generates`, only the environments go on."""
        self._pool.polls_per_exchange = 1
        return [each for _ in range(POLLS_PER_ROUND) for each in self._take(self._loop.poll(generates=generates))]

    def wait(self) -> None:
        self._pool.polls_per_exchange = self._polls_while_waiting
        self._take(self._loop.poll())

    def pause(self) -> None:
        """Quick environments pause, which keeps a run repeatable. Slow ones have ended that already, and go on."""
        if not self._concurrent and self._loop.waits_for_environments:
            while self.running:
                self._take(self._loop.pause())

    def finish(self, groups: Sequence[Group]) -> None:
        """Before the groups are scored."""
        for group in groups:
            group.episodes += [other for each in group.episodes for other in self._other_players.pop(each.seed, ())]
        self._loop.drop({episode.seed for group in groups for episode in group.episodes})
        if not self.running:
            self._pool.flush()

    def close(self) -> None:
        self._loop.close()

    def _take(self, dialogues: Sequence[Sequence[Episode]]) -> list[Episode]:
        episodes = []
        for first, *others in dialogues:
            episode, played = self.running.pop(first.seed), first.copy()
            for name in _PLAYED:
                setattr(episode, name, getattr(played, name))
            if others:
                self._other_players[episode.seed] = others
            episodes.append(episode)
        return episodes
