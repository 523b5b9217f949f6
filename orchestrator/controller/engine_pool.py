"""Lets the controller use the engines of all ranks as if they were one."""

import dataclasses
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from components.engines.base import Completion, Request
from components.types import TokenArray
from orchestrator.trainer.channel import PerRank
from orchestrator.trainer.rollout_work import EngineWork, Generated, Prompt, RolloutWork

_LONGEST_HOLD = 16
"""How many decoding steps a dialogue's next turn waits, so that it can be prefilled together with others."""


class EnginePool:
    """Requests wait here until the next exchange with the ranks. A dialogue stays with the rank that has its KV cache.

    `enqueue` and `generate` serve single responses. `submit`, `poll`, `abort` and `forget` serve dialogues, as an
    `Engine` would.
    """

    def __init__(self, work: RolloutWork, name: str, *, gathers_turns: bool = False) -> None:
        self.polls_per_exchange = 1
        self._gathers_turns, self._held = gathers_turns, 0
        self._work, self._name, self._size = work, name, work.channel.size
        self._tickets = itertools.count()
        self._outbox: defaultdict[int, EngineWork] = defaultdict(EngineWork)
        """By rank, what it is to be sent in the next exchange."""
        self._rank_of_ticket: dict[int, int] = {}
        self._rank_of_dialogue: dict[int, int] = {}
        self._of_dialogues: set[int] = set()
        self._responses: list[Generated] = []
        self._replies: list[Generated] = []

    def new_ticket(self) -> int:
        return next(self._tickets)

    def enqueue(self, prompts: Sequence[Prompt]) -> None:
        """Assign the prompts to ranks. Consecutive ones go to the same rank, since they often share a prefix."""
        unassigned = sum(prompt.dialogue not in self._rank_of_dialogue for prompt in prompts)
        free = iter(self._least_loaded(unassigned))
        for prompt in prompts:
            rank = self._rank_of_dialogue[prompt.dialogue] if prompt.dialogue in self._rank_of_dialogue else next(free)
            if prompt.dialogue is not None:
                self._rank_of_dialogue[prompt.dialogue] = rank
            self._rank_of_ticket[prompt.ticket] = rank
            self._outbox[rank].prompts.append(prompt)

    def generate(self, polls: int | None, aborted: Collection[int] = ()) -> list[Generated]:
        """Poll each engine `polls` times (None: until it is idle), and return the single responses that have ended."""
        self._exchange(polls, aborted)
        ended, self._responses = self._responses, []
        return ended

    def submit(self, requests: Sequence[Request]) -> list[int]:
        prompts = [self._as_prompt(request) for request in requests]
        self.enqueue(prompts)
        self._of_dialogues.update(prompt.ticket for prompt in prompts)
        return [prompt.ticket for prompt in prompts]

    def poll(self) -> list[Completion]:
        """A few new turns wait for more. That is decided here, so that it does not depend on the number of ranks."""
        waiting = sum(len(work.prompts) for work in self._outbox.values())
        are_few = self._gathers_turns and 0 < waiting < (len(self._rank_of_ticket) - waiting) / 2
        self._held = self._held + self.polls_per_exchange if are_few and self._held < _LONGEST_HOLD else 0
        self._exchange(self.polls_per_exchange, sends=not self._held)
        return self._take_replies()

    def abort(self, tickets: Collection[int]) -> list[Completion]:
        if tickets:
            self._exchange(0, tickets)
        return self._take_replies()

    def forget(self, dialogue: int) -> None:
        if (rank := self._rank_of_dialogue.pop(dialogue, None)) is not None:
            self._outbox[rank].ended_dialogues.append(dialogue)

    def flush(self) -> None:
        """Let the ranks drop the KV caches of the dialogues that have ended."""
        if any(work.ended_dialogues for work in self._outbox.values()):
            self._exchange(0)

    def _exchange(self, polls: int | None, aborted: Collection[int] = (), *, sends: bool = True) -> None:
        for ticket in aborted:
            if ticket in self._rank_of_ticket:
                self._outbox[self._rank_of_ticket[ticket]].aborted.append(ticket)
        # Most exchanges only poll, and then one short message serves for all ranks.
        work = None
        if sends and self._outbox:
            work = PerRank([self._outbox[rank] for rank in range(self._size)])
            self._outbox.clear()
        for done in itertools.chain(*self._work.generate(self._name, work, polls)):
            del self._rank_of_ticket[done.ticket]
            (self._replies if done.ticket in self._of_dialogues else self._responses).append(done)
            self._of_dialogues.discard(done.ticket)

    def _take_replies(self) -> list[Completion]:
        ended, self._replies = self._replies, []
        return [
            Completion(
                each.ticket,
                each.tokens[:],
                each.logprobs[:],
                each.versions[:],
                each.stop_reason,
                each.routes,
                each.supports,
            )
            for each in ended
        ]

    def _as_prompt(self, request: Request) -> Prompt:
        until: Any = request.until
        stop = dataclasses.replace(until, decode=None) if until else None
        tokens = TokenArray.of_integers(request.prompt)
        return Prompt(self.new_ticket(), tokens, request.seed, request.decoding, request.images, request.dialogue, stop)

    def _least_loaded(self, count: int) -> list[int]:
        """Choose a rank for each of `count` new requests, so that all ranks end up with about the same number."""
        if self._size == 1 or not count:
            return [0] * count
        loads = Counter(self._rank_of_ticket.values())
        heap, chosen = sorted((loads[rank], rank) for rank in range(self._size)), []
        for _ in range(count):
            load, rank = heap[0]
            heapq.heapreplace(heap, (load + 1, rank))
            chosen.append(rank)
        return sorted(chosen)


class QueueWithRoles:
    """The queue of an environment that also asks other models. Their answers are never aborted."""

    def __init__(self, own: EnginePool, pool_of: Callable[[str], EnginePool]) -> None:
        self._own, self._pool_of = own, pool_of
        self._tickets = itertools.count()
        self._open: dict[EnginePool, dict[int, int]] = {own: {}}
        """For each pool, by its ticket the one that was handed out here."""

    def submit(self, requests: Sequence[Request]) -> list[int]:
        tickets = [next(self._tickets) for _ in requests]
        for role in dict.fromkeys(request.role for request in requests):
            pool = self._pool_of(role) if role else self._own
            own = {ticket: each for ticket, each in zip(tickets, requests, strict=True) if each.role == role}
            self._open.setdefault(pool, {}).update(zip(pool.submit(list(own.values())), own, strict=True))
        return tickets

    def poll(self) -> list[Completion]:
        return [self._ended(pool, done) for pool, waiting in self._open.items() if waiting for done in pool.poll()]

    def abort(self, tickets: Collection[int]) -> list[Completion]:
        aborted = set(tickets)
        own = [theirs for theirs, ours in self._open[self._own].items() if ours in aborted]
        return [self._ended(self._own, done) for done in self._own.abort(own)]

    def forget(self, dialogue: int) -> None:
        self._own.forget(dialogue)

    def _ended(self, pool: EnginePool, done: Completion) -> Completion:
        return dataclasses.replace(done, ticket=self._open[pool].pop(done.ticket))
