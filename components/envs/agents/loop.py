"""Many agents at once on one engine, with the same calls as `EnvLoop`.

Calls are admitted in rounds. A round waits until every agent waits for the policy or has ended, so neither the batches
nor the seeds depend on the order in which calls arrive. Between rounds the agents work while the engine generates.
"""

import functools
import math
import queue
import time
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from components.engines.base import Decoding, RequestQueue
from components.envs.agents import thread_states
from components.envs.agents.base import AgentEnv, AgentFailed
from components.envs.agents.chat import ChatFormat
from components.envs.agents.endpoint import Endpoint, wrong_key
from components.envs.agents.session import Session
from components.envs.agents.transcript import Reply
from components.envs.base import Limits
from components.envs.calls import Caller
from components.errors import BatonError
from components.rewards.scoring.failures import describe_exception
from components.rollouts.base import Hint
from components.types import Episode
from components.utils.notices import notice

_POLLS_PER_ROUND = 16
_SHORT_WAIT, _IDLE_WAIT, _LONGEST_UNREST, _CLOSING_WAIT = 0.001, 0.05, 5.0, 10.0
_COMPUTING_SHARE = 1 / 30
"""How much of the time counts against `episode.patience` while agents compute, and so hold the cores anyway."""


@dataclass(eq=False)
class _Running:
    session: Session
    agent: AgentEnv
    caller: Caller
    result: Future[Any]
    is_asleep: bool = False
    """Whether its processes were seen asleep since it last got an answer."""

    @property
    def has_ended(self) -> bool:
        return self.result.done() or bool(self.session.ended_by)


class AgentLoop:
    waits_for_environments = False
    """An agent cannot be paused, so a step leaves it running."""

    def __init__(self, engine: RequestQueue, env: AgentEnv, chat: ChatFormat, limits: Limits, longest: int) -> None:
        """`longest` is the most tokens of a call's context and its reply."""
        self._engine, self._env, self._chat, self._limits, self._longest = engine, env, chat, limits, longest
        self._endpoint = Endpoint(with_socket=env.needs_socket)
        self._most_at_once = min(limits.max_open, env.most_at_once or limits.max_open)
        self._queued: deque[tuple[Episode, Decoding]] = deque()
        self._running: dict[str, _Running] = {}
        """By API key."""
        self._generating: dict[int, tuple[_Running, Reply]] = {}
        self._unwanted: set[int] = set()
        self._closing: list[Future[Any]] = []
        self._polls, self._patience, self._watches_threads = 0, 0.0, True
        self.waited = 0.0
        """Seconds in all for which the engine stood still."""

    def submit(self, episode: Episode, hint: Hint | None, decoding: Decoding, budget: int | None) -> None:
        if not (self._queued or self._running):
            self._patience = math.inf if self._limits.patience is None else self._limits.patience
        self._queued.append((episode, decoding))

    def poll(self, *, generates: bool = True) -> list[list[Episode]]:
        """Work for a moment, and return the episodes that have ended. Without `generates`, the engine is left alone."""
        ended = []
        if not self._generating or self._polls >= _POLLS_PER_ROUND or self._patience <= 0:
            ended = self._round(may_block=generates)
        if generates and self._unwanted:
            unwanted, self._unwanted = self._unwanted, set()
            self._deliver(self._engine.abort(unwanted))
        if generates and self._generating:
            self._polls += 1
            self._deliver(self._engine.poll())
        return [[episode] for episode in ended]

    def pause(self) -> list[list[Episode]]:
        return self.poll()

    def drop(self, seeds: Collection[int]) -> None: ...

    def close(self) -> None:
        for key in list(self._running):
            self._end(key, None)
        self._endpoint.close()
        wait(self._closing, _CLOSING_WAIT)

    def _round(self, *, may_block: bool) -> list[Episode]:
        while self._queued and len(self._running) < self._most_at_once:
            self._open(*self._queued.popleft())
        start, self._polls = time.monotonic(), 0
        if self._patience > 0 and may_block:
            self._wait_for_all()
        else:
            self._receive(_IDLE_WAIT if may_block and self._running and not self._generating else 0)
        self.waited += time.monotonic() - start
        ended, asked = [], []
        for key, running in list(self._running.items()):
            own = [] if running.has_ended else [(running, *each) for each in running.session.requests()]
            running.is_asleep &= running.session.waits_for_policy and not own
            if running.has_ended:
                ended.append(self._end(key, _result_of(running)))
            else:
                asked += own
        tickets = self._engine.submit([request for *_, request in asked]) if asked else []
        self._generating |= {
            ticket: (running, reply) for ticket, (running, reply, _) in zip(tickets, asked, strict=True)
        }
        return ended

    def _open(self, episode: Episode, decoding: Decoding) -> None:
        agent, access, caller = self._env.copy(), self._endpoint.grant(), Caller()
        session = Session(episode, decoding, self._limits, self._chat, self._longest)
        result = caller.call(functools.partial(agent.run, episode.task, access))
        result.add_done_callback(lambda _: self._endpoint.arrivals.put(None))
        self._running[access.api_key] = _Running(session, agent, caller, result)

    def _wait_for_all(self) -> None:
        latest_arrival = time.monotonic()
        while self._patience > 0:
            start = time.monotonic()
            all_wait = all(each.has_ended or each.session.waits_for_policy for each in self._running.values())
            is_quiet = all_wait and self._are_asleep()
            if self._receive(0 if is_quiet else _SHORT_WAIT if all_wait else _IDLE_WAIT):
                latest_arrival, is_computing = time.monotonic(), True
            elif is_quiet:
                return
            elif all_wait and start - latest_arrival > _LONGEST_UNREST:
                notice("An agent's thread keeps running, so parallel calls may be batched otherwise in another run.")
                self._watches_threads, is_computing = False, True
            else:
                is_computing = all_wait or not self._are_asleep()
            self._patience -= (time.monotonic() - start) * (_COMPUTING_SHARE if is_computing else 1)

    def _are_asleep(self) -> bool:
        """An agent that has made one call may be about to make another beside it, unless all its threads sleep."""
        if not self._watches_threads:
            return True
        for running in self._running.values():
            if not (running.is_asleep or running.has_ended):
                if not thread_states.are_asleep(running.agent.process_ids):
                    return False
                running.is_asleep = running.session.waits_for_policy
        return thread_states.own_are_asleep()

    def _receive(self, timeout: float) -> bool:
        """Hand the calls that have arrived to their sessions. Returns whether any has, or any agent has ended."""
        has_news = False
        with suppress(queue.Empty):
            while True:
                arrival, has_news = self._endpoint.arrivals.get(timeout=0 if has_news else timeout), True
                if arrival and arrival.api_key in self._running:
                    self._running[arrival.api_key].session.receive(arrival)
                elif arrival:
                    arrival.settle(wrong_key())
        for running in self._running.values():
            if not running.result.done():
                running.session.check_time()
        return has_news

    def _deliver(self, completions: Collection[Any]) -> None:
        for done in completions:
            self._unwanted.discard(done.ticket)
            if done.ticket in self._generating:
                running, reply = self._generating.pop(done.ticket)
                running.session.add(reply, done)
                running.is_asleep = False

    def _end(self, key: str, result: Any) -> Episode:
        self._endpoint.revoke(key)
        running = self._running.pop(key)
        unwanted = {ticket for ticket, (own, _) in self._generating.items() if own is running}
        self._generating = {ticket: each for ticket, each in self._generating.items() if ticket not in unwanted}
        self._unwanted |= unwanted
        self._engine.forget(running.session.seed)
        closer = running.caller if running.result.done() else Caller()
        self._closing = [*(call for call in self._closing if not call.done()), closer.call(running.agent.close)]
        running.caller.cancel()
        for caller in {closer, running.caller}:
            caller.end()
        return running.session.end(result, self._env.limit_reward)


def _result_of(running: _Running) -> Any:
    """As `Session.end` takes it."""
    if not running.result.done():
        return None
    if isinstance(error := running.result.exception(), BatonError):
        raise error
    if error:
        return f"the agent failed: {error if isinstance(error, AgentFailed) else describe_exception(error)}"
    return running.result.result()[1]
