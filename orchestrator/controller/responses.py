"""Generating single responses, outside any environment."""

from collections.abc import Sequence
from dataclasses import replace

from components.engines.base import Decoding
from components.types import Episode, Group, StopReason, TokenArray
from components.utils.seeds import derive_seed
from orchestrator.controller.engine_pool import EnginePool
from orchestrator.trainer.rollout_work import Generated, Prompt

POLLS_PER_ROUND = 4
"""How many times `advance` polls the engines. It is a count rather than a time, so that a run can be repeated."""
_ROUND_SHARE, _EPISODES_PER_POLL = 64, 256


class Responses:
    """The episodes that are running on one engine. Each gets its tokens when it stops running."""

    waited = 0.0
    """Seconds that the engine has waited for environments, which these episodes do not have."""

    def __init__(self, pool: EnginePool, *, concurrent: bool) -> None:
        self._pool, self._concurrent = pool, concurrent
        self._by_ticket: dict[int, tuple[Episode, Decoding]] = {}
        self._polls = 0
        """Since episodes were last started."""
        self.running: set[int] = set()
        """The seeds of those episodes."""

    def start(self, episodes: Sequence[Episode], decoding: Decoding, budget: int | None) -> None:
        prompts, self._polls = [], 0
        for episode in episodes:
            if _room(episode, decoding) < 1:  # A curriculum has lowered the limit since the episode began.
                episode.stop_reason = StopReason.LENGTH
                continue
            prompts.append(prompt := _prompt(self._pool.new_ticket(), episode, decoding, budget))
            self._by_ticket[prompt.ticket] = episode, decoding
            self.running.add(episode.seed)
        self._pool.enqueue(prompts)
        if self._concurrent and prompts:
            self._take(self._pool.generate(polls=0))

    def advance(self, *, generates: bool = True) -> list[Episode]:
        """Generate for one round, and return the episodes that have stopped running."""
        if not generates:
            return []
        # A round costs a message to each rank and back, so a large batch makes its rounds longer as it goes on.
        polls = max(POLLS_PER_ROUND, min(self._polls // _ROUND_SHARE, len(self.running) // _EPISODES_PER_POLL))
        self._polls += polls
        return self._take(self._pool.generate(polls))

    def wait(self) -> None:
        """Wait a moment for servers. An engine on the ranks' own devices generates until all episodes have ended."""
        self._take(self._pool.generate(POLLS_PER_ROUND if self._concurrent else None))

    def pause(self) -> None:
        if self.running and not self._concurrent:
            self._take(self._pool.generate(polls=0, aborted=list(self._by_ticket)))

    def finish(self, groups: Sequence[Group]) -> None: ...

    def close(self) -> None: ...

    def _take(self, ended: Sequence[Generated]) -> list[Episode]:
        episodes = []
        for done in ended:
            episode, decoding = self._by_ticket.pop(done.ticket)
            self.running.remove(episode.seed)
            episode.append_turn(done.tokens, done.logprobs, decoding.temperature, done.versions, done.supports)
            episode.add_routes(done.routes)
            only_paused = done.stop_reason == StopReason.LENGTH and _room(episode, decoding) > 0
            episode.stop_reason, episode.response = StopReason.ABORTED if only_paused else done.stop_reason, done.text
            episodes.append(episode)
        return episodes


def _room(episode: Episode, decoding: Decoding) -> int:
    return decoding.max_tokens - episode.response_length


def _prompt(ticket: int, episode: Episode, decoding: Decoding, budget: int | None) -> Prompt:
    room, tokens, start = _room(episode, decoding), episode.token_ids, episode.response_start
    if episode.sampling_prompt is not None:
        tokens, start = (
            TokenArray.of_integers([*episode.sampling_prompt, *tokens[start:]]),
            len(episode.sampling_prompt),
        )
    # A continuation gets a random stream of its own, since the episode's first one would repeat its numbers.
    seed = derive_seed(episode.seed, "from", episode.length) if episode.length else episode.seed
    if (limit := min(room, budget or room)) != decoding.max_tokens:
        decoding = replace(decoding, max_tokens=limit)
    return Prompt(ticket, tokens, seed, decoding, episode.task.images, response_start=start)
