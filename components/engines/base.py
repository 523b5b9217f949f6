"""The contract that every engine keeps: token ids in, token ids and their log-probabilities out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.types import StopReason

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from components.models.policy import Policy


@dataclass(frozen=True, slots=True)
class Decoding:
    """All that shapes the sampling distribution. A model's `generation_config` never does."""

    max_tokens: int
    temperature: float = 1.0
    """0 is greedy."""
    top_p: float = 1.0
    top_k: int | None = None


@dataclass(frozen=True, slots=True)
class Request:
    prompt: tuple[int, ...]
    seed: int
    """With the weights, it decides the response, whatever else is in the batch."""
    decoding: Decoding


@dataclass(slots=True)
class Completion:
    ticket: int
    tokens: list[int]
    """As sampled, the stop token included."""
    logprobs: list[float]
    """Under the distribution that each token was drawn from: after temperature, top-p and top-k."""
    versions: list[int]
    stop_reason: StopReason


class Engine(ABC):
    @abstractmethod
    def submit(self, requests: Sequence[Request]) -> list[int]:
        """Queue requests. Returns a ticket for each."""

    @abstractmethod
    def poll(self) -> list[Completion]:
        """Work or wait for a moment, and return what has finished, which may be nothing."""

    @abstractmethod
    def abort(self, tickets: Collection[int]) -> list[Completion]:
        """End those of the requests that are unfinished, and return what they have so far."""

    @abstractmethod
    def load_weights(self, weights: Iterable[tuple[str, Tensor]], version: int) -> None:
        """Serve these weights from now on. Nothing that was computed under the old ones is used again."""

    def sync(self, policy: Policy, version: int) -> None:
        """`load_weights` with the policy's weights, unless the engine has a shorter way, such as for an adapter."""
        self.load_weights(policy.serving_weights(), version)

    def close(self) -> None:  # noqa: B027
        """Stop whatever was started."""

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        """Submit, and wait for all, on an engine that has no other requests."""
        tickets = self.submit(requests)
        finished: dict[int, Completion] = {}
        while len(finished) < len(tickets):
            finished |= {completion.ticket: completion for completion in self.poll()}
        return [finished[ticket] for ticket in tickets]


class EngineSpec(ABC):
    """The cheap description of an engine, which is what a config holds."""

    exact = True
    """Whether it computes as the trainer does. Samples of an engine that does not get an importance weight."""
    concurrent = False
    """Whether it generates on devices of its own, also between two calls to `poll`."""

    @abstractmethod
    def start(self, policy: Policy, device: torch.device, stop_tokens: Collection[int]) -> Engine:
        """An engine for this policy's architecture. It gets `load_weights` before its first request."""
