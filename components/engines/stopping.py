"""Stop strings for an engine that knows only token ids."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

from components.engines.base import Completion, Request, RequestQueue
from components.types import StopReason
from components.utils.seeds import derive_seed

_BETWEEN_LOOKS = 64


class StoppingEarly:
    """Generates a request that has an `until` in pieces, and throws away what follows the token at which that holds."""

    def __init__(self, engine: RequestQueue) -> None:
        self._engine, self._tickets = engine, itertools.count()
        self._open: dict[int, tuple[Request, Completion]] = {}
        """By the engine's ticket for its current piece, each request with what it has so far."""

    def submit(self, requests: Sequence[Request]) -> list[int]:
        begun = [(each, Completion(next(self._tickets), [], [], [], StopReason.ABORTED)) for each in requests]
        self._go_on(begun)
        return [whole.ticket for _, whole in begun]

    def poll(self) -> list[Completion]:
        joined = [self._joined(piece) for piece in self._engine.poll()]
        self._go_on([(request, whole) for request, whole in joined if whole.stop_reason == StopReason.ABORTED])
        return [whole for _, whole in joined if whole.stop_reason != StopReason.ABORTED]

    def abort(self, tickets: Collection[int]) -> list[Completion]:
        wanted = set(tickets)
        pieces = self._engine.abort([ticket for ticket, (_, whole) in self._open.items() if whole.ticket in wanted])
        return [self._joined(piece)[1] for piece in pieces]

    def forget(self, dialogue: int) -> None:
        self._engine.forget(dialogue)

    def _go_on(self, unfinished: Sequence[tuple[Request, Completion]]) -> None:
        if unfinished:
            tickets = self._engine.submit([_next_piece(request, whole.tokens) for request, whole in unfinished])
            self._open |= zip(tickets, unfinished, strict=True)

    def _joined(self, piece: Completion) -> tuple[Request, Completion]:
        request, whole = self._open.pop(piece.ticket)
        if not request.until:
            return request, replace(piece, ticket=whole.ticket)
        whole.stop_reason = piece.stop_reason
        for token, logprob, version in zip(piece.tokens, piece.logprobs, piece.versions, strict=True):
            whole.tokens.append(token)
            whole.logprobs.append(logprob)
            whole.versions.append(version)
            if request.until(whole.tokens):
                whole.stop_reason = StopReason.STOP
                break
        if piece.routes:
            whole.routes = whole.routes.completed_by(piece.routes) if whole.routes else piece.routes
        if whole.stop_reason == StopReason.LENGTH and len(whole.tokens) < request.decoding.max_tokens:
            whole.stop_reason = StopReason.ABORTED
        return request, whole


def _next_piece(request: Request, sampled: Sequence[int]) -> Request:
    if not request.until:
        return request
    # Each piece has a random stream of its own, since the request's would repeat its numbers.
    seed = derive_seed(request.seed, "piece", len(sampled)) if sampled else request.seed
    decoding = replace(request.decoding, max_tokens=min(_BETWEEN_LOOKS, request.decoding.max_tokens - len(sampled)))
    return replace(request, prompt=(*request.prompt, *sampled), seed=seed, decoding=decoding, until=None)
