"""The bookkeeping of both vLLM engines: a request can be taken back from vLLM, and go on later from where it was."""

import dataclasses
import itertools
import uuid
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from components.engines.base import Completion, Engine, Request
from components.engines.vllm.served_model import ServedModel, Weights
from components.errors import Diverged
from components.models.policy import Policy
from components.types import Routes, StopReason
from components.utils.seeds import derive_seed

_NO_LOGPROB = -9999.0
"""What a server reports in place of one that is not finite."""


@dataclass(eq=False)
class PendingRequest:
    request: Request
    completion: Completion

    @property
    def finished(self) -> bool:
        return self.completion.stop_reason != StopReason.ABORTED

    def rest(self) -> Request:
        """Return a request for the remaining tokens. It has a new seed, or it would repeat the same random numbers."""
        request, tokens = self.request, self.completion.tokens
        if not tokens:
            return request
        decoding = dataclasses.replace(request.decoding, max_tokens=request.decoding.max_tokens - len(tokens))
        seed = derive_seed(request.seed, "resumed", len(tokens))
        return Request((*request.prompt, *tokens), seed, decoding, request.images)

    def extend(self, tokens: Sequence[int], logprobs: Sequence[float], version: int, finish_reason: str | None) -> None:
        if not all(logprob > _NO_LOGPROB for logprob in logprobs):
            raise Diverged("The model's logits are NaN or infinite: training has diverged. Lower optim.lr.")
        completion, decoding = self.completion, self.request.decoding
        completion.tokens += tokens
        # A greedy choice is certain, but vLLM reports it as if at temperature 1.
        completion.logprobs += logprobs if decoding.temperature else [0.0] * len(tokens)
        completion.versions += [version] * len(tokens)
        if finish_reason == "stop":
            completion.stop_reason = StopReason.STOP
        elif finish_reason == "length" or len(completion.tokens) == decoding.max_tokens:
            completion.stop_reason = StopReason.LENGTH

    def add_routes(self, routes: Routes | None) -> None:
        """Take the routes of a pass over the whole sequence. Tokens from before a pause keep their earlier ones."""
        if routes:
            routes = routes.first(len(self.request.prompt) + len(self.completion.tokens) - 1)
            earlier = self.completion.routes
            self.completion.routes = earlier.completed_by(routes) if earlier else routes


class ResumingEngine(Engine):
    """Pauses requests while weights change, so each token's version is known and no KV cache outlives its weights."""

    def __init__(self, model: ServedModel) -> None:
        self._model = model
        self._has_base = False
        self._tickets = itertools.count()
        self._rows: dict[int, PendingRequest] = {}

    def submit(self, requests: Sequence[Request]) -> list[int]:
        rows = [
            PendingRequest(request, Completion(next(self._tickets), [], [], [], StopReason.ABORTED))
            for request in requests
        ]
        self._rows |= {row.completion.ticket: row for row in rows}
        self._send(rows)
        return [row.completion.ticket for row in rows]

    def poll(self) -> list[Completion]:
        self._advance()
        return [self._rows.pop(ticket).completion for ticket, row in list(self._rows.items()) if row.finished]

    def abort(self, tickets: Collection[int]) -> list[Completion]:
        rows = [self._rows.pop(ticket) for ticket in sorted(self._rows.keys() & set(tickets))]
        self._withdraw(rows)
        return [row.completion for row in rows]

    def load_weights(self, weights: Weights, version: int) -> None:
        self._has_base = False
        self._change(weights, None, version)

    def sync(self, policy: Policy, version: int) -> None:
        if not self._model.has_adapter:
            super().sync(policy, version)
            return
        self._change(None if self._has_base else policy.base_weights(), policy, version)
        self._has_base = True

    def _change(self, weights: Weights | None, adapted: Policy | None, version: int) -> None:
        self._withdraw(list(self._rows.values()))
        self._serve(None if weights is None else self._model.as_checkpoint(weights), adapted, version)
        self._send([row for row in self._rows.values() if not row.finished])

    @abstractmethod
    def _send(self, rows: Sequence[PendingRequest]) -> None:
        """Start sampling the remaining tokens of each request."""

    @abstractmethod
    def _advance(self) -> None:
        """Work or wait for a moment."""

    @abstractmethod
    def _withdraw(self, rows: Sequence[PendingRequest]) -> None:
        """Stop sampling these rows. They keep what they have, and do not change after this."""

    @abstractmethod
    def _serve(self, weights: Weights | None, adapted: Policy | None, version: int) -> None:
        """Take on new weights, if there are any, and on top of them the adapter of `adapted`, or no adapter.

        Every rank has to read all of `weights`, since sharded ones are gathered as they are read.
        """


def new_name() -> str:
    """Return a name for a request or a set of weights that no other rank or run has."""
    return uuid.uuid4().hex
