"""Many matches at once on one engine. Each goes on as soon as its own reply or observation is there."""

import math
import time
from collections import deque
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from components.engines.base import Decoding, Request, RequestQueue
from components.envs.base import Env, Step
from components.envs.calls import Caller
from components.envs.dialogue import Asking, Broken, Dialogue, DialogueSetup
from components.errors import BatonError
from components.rewards.scoring.failures import describe_exception
from components.rollouts.base import Hint
from components.types import Episode, StopReason

_FREE_WAIT, _IDLE_WAIT, _LAST_WORD_WAIT, _CLOSING_WAIT = 0.005, 0.05, 1.0, 5.0


@dataclass(eq=False)
class _Playing:
    match: Dialogue
    course: Asking
    caller: Caller
    time_left: float
    deadline: float = math.inf


class EnvLoop:
    """Generation waits for environments until `patience` is used up, and from then on goes on without them.

    While it waits, no batch's make-up depends on timing, so a run repeats bit for bit.
    """

    def __init__(self, engine: RequestQueue, env: Env, rules: DialogueSetup) -> None:
        self._engine, self._env, self._rules, self._limits = engine, env, rules, rules.replies.limits
        self._queued: deque[tuple[Episode, Hint | None, Decoding, int | None]] = deque()
        self._generating: dict[int, _Playing] = {}
        self._calling: dict[Future[Any], _Playing] = {}
        self._paused: dict[int, _Playing] = {}
        self._asked: list[tuple[_Playing, Request]] = []
        self._closing: list[Future[Any]] = []
        self._returned: list[list[Episode]] = []
        self._patience = 0.0
        self.waited = 0.0
        """Seconds in all for which the engine stood still."""

    @property
    def busy(self) -> bool:
        return bool(self._queued or self._generating or self._calling or self._asked or self._returned)

    @property
    def waits_for_environments(self) -> bool:
        """Whether some of `patience` is left, so that nothing has depended on timing yet."""
        return self._patience > 0

    def submit(self, episode: Episode, hint: Hint | None, decoding: Decoding, budget: int | None) -> None:
        """Queue an episode. The loop changes it from now on, so the caller must not."""
        if not self.busy:
            self._patience = math.inf if self._limits.patience is None else self._limits.patience
        self._queued.append((episode, hint, decoding, budget))

    def poll(self, *, generates: bool = True) -> list[list[Episode]]:
        """Work for a moment. Returns the episodes of each dialogue that has ended or paused.

        Without `generates` the engine is left alone, and only the environments' calls go on.
        """
        while self._queued and len(self._generating) + len(self._calling) + len(self._asked) < self._limits.max_open:
            self._open(*self._queued.popleft())
        self._take_results()
        if generates:
            self._generate()
        returned, self._returned = self._returned, []
        return returned

    def _generate(self) -> None:
        asked, self._asked = self._asked, []
        tickets = self._engine.submit([request for _, request in asked]) if asked else []
        self._generating |= {ticket: playing for ticket, (playing, _) in zip(tickets, asked, strict=True)}
        if self._generating:
            for done in self._engine.poll():
                self._go_on(self._generating.pop(done.ticket), done)

    def pause(self) -> list[list[Episode]]:
        """Like `poll`, but no more is generated. A match pauses once its environment has answered."""
        self._returned += [[episode] for episode, *_ in self._queued]
        self._queued.clear()
        for playing in (*self._generating.values(), *self._calling.values()):
            playing.match.budget = 0
        for done in self._engine.abort(list(self._generating)):
            self._go_on(self._generating.pop(done.ticket), done)
        return self.poll()

    def drop(self, seeds: Collection[int]) -> None:
        """These will not go on here, if they are paused."""
        for seed in self._paused.keys() & seeds:
            self._close(self._paused.pop(seed))

    def close(self) -> None:
        for playing in self._calling.values():
            self._close(playing, hangs=True)
        for playing in (*self._generating.values(), *self._paused.values(), *(each for each, _ in self._asked)):
            self._close(playing)
        self._calling, self._generating, self._paused, self._asked = {}, {}, {}, []
        wait(self._closing, _CLOSING_WAIT)

    def _open(self, episode: Episode, hint: Hint | None, decoding: Decoding, budget: int | None) -> None:
        playing = self._paused.pop(episode.seed, None)
        if playing and playing.match.episodes[0].token_ids != episode.token_ids:
            self._close(playing)
            playing = None
        if not playing:
            match = Dialogue(episode, hint, self._env.copy(), self._rules)
            playing = _Playing(match, match.play(), Caller(), self._limits.timeout)
        playing.match.decoding, playing.match.budget = decoding, budget
        self._go_on(playing, None)

    def _take_results(self) -> None:
        while self._calling:
            start, is_idle = time.monotonic(), not (self._generating or self._asked)
            if self._patience > 0:
                wait(self._calling, min(self._patience + _FREE_WAIT, _IDLE_WAIT))
            elif is_idle:
                wait(self._calling, _IDLE_WAIT, FIRST_COMPLETED)
            now = time.monotonic()
            self.waited += now - start
            self._patience -= max(0.0, now - start - _FREE_WAIT)
            ready = [call for call, each in self._calling.items() if call.done() or now > each.deadline]
            if len(ready) < len(self._calling) and self._patience > 0:
                continue
            for call in ready:
                self._take(call, self._calling.pop(call))
            if self._patience <= 0:
                return

    def _take(self, call: Future[Any], playing: _Playing) -> None:
        name = type(self._env).__name__
        if not call.done():
            words = f"{name} took longer than episode.timeout={self._limits.timeout:g}"
            playing.match.end(StopReason.TIME, words, _last_word(playing.match.env))
            self._finish(playing, hangs=True)
        elif isinstance(error := call.exception(), BatonError):
            self._close(playing)
            raise error
        elif error:
            playing.match.end(StopReason.CRASHED, f"{name} crashed: {describe_exception(error)}")
            self._finish(playing)
        else:
            seconds, result = call.result()
            playing.time_left -= seconds
            self._go_on(playing, result)

    def _go_on(self, playing: _Playing, answer: Any) -> None:
        match = playing.match
        try:
            asked = playing.course.send(answer)
        except (StopIteration, Broken) as ending:
            if isinstance(ending, Broken):
                match.end(StopReason.CRASHED, f"{type(self._env).__name__} is at fault: {ending}")
            self._finish(playing)
            return
        if asked is None:
            self._paused[match.seed] = playing
            self._returned.append(match.episodes)
        elif isinstance(asked, Request):
            self._asked.append((playing, asked))
        else:
            playing.deadline = time.monotonic() + playing.time_left
            self._calling[playing.caller.call(asked)] = playing

    def _finish(self, playing: _Playing, *, hangs: bool = False) -> None:
        self._close(playing, hangs=hangs)
        self._returned.append(playing.match.episodes)

    def _close(self, playing: _Playing, *, hangs: bool = False) -> None:
        for episode in playing.match.episodes:
            self._engine.forget(episode.seed)
        closer = Caller() if hangs else playing.caller
        if hangs:
            playing.caller.cancel()
            playing.caller.end()
        self._closing = [*(call for call in self._closing if not call.done()), closer.call(playing.match.env.close)]
        closer.end()


def _last_word(env: Env) -> Step | None:
    """Asked beside a call that hangs, and so it may hang too."""
    call = (caller := Caller()).call(env.cut_short)
    caller.end()
    try:
        _, step = call.result(_LAST_WORD_WAIT)
    except Exception:
        return None
    return step if isinstance(step, Step) else None
