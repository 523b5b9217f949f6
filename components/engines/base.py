"""The contract that every engine keeps: token ids in, token ids and their log-probabilities out."""

from __future__ import annotations

import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from components.errors import ConfigError
from components.types import ImageSource, Routes, StopReason, Supports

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
    reports_support: bool = False
    """Whether the completion is to say which tokens top-p and top-k kept, as training needs."""
    pause_after: tuple[str, ...] = ()
    """Text after which a single response pauses, so that a search can go on from there."""
    one_turn: bool = False
    """Whether an episode in an environment pauses once its next reply has been answered."""

    @property
    def is_truncated(self) -> bool:
        return self.top_p < 1 or self.top_k is not None


@dataclass(frozen=True, slots=True)
class StopStrings:
    """Says whether new tokens complete one of the strings. It travels to another rank without its `decode`."""

    strings: tuple[str, ...]
    before: tuple[int, ...]
    """The tokens of the reply that stand before the new ones."""
    decode: Callable[[list[int]], str] | None

    def __call__(self, new: Sequence[int]) -> bool:
        most = max((len(string.encode()) for string in self.strings), default=0)  # A token has at least a byte.
        recent = self.decode([*self.before[-most:], *new[-most:]][-most:]) if most and self.decode else ""
        return any(string in recent for string in self.strings)


@dataclass(frozen=True, slots=True)
class Request:
    """One response for an engine to sample."""

    prompt: tuple[int, ...]
    seed: int
    """With the weights, it decides the response, whatever else is in the batch."""
    decoding: Decoding
    images: tuple[ImageSource, ...] = ()
    """Those whose places the prompt holds, in order."""
    dialogue: int | None = None
    """Names a series of requests that each go on from the last. An engine may keep its cache until told to `forget`."""
    until: Callable[[list[int]], bool] | None = None
    """Whether the response may end with these tokens. For an engine that does not ask, `StoppingEarly` does."""
    role: str | None = None
    """In a dialogue, the one of `models` that the environment asks. None is the model that plays."""

    def __post_init__(self) -> None:
        if self.decoding.max_tokens < 1:
            raise ValueError(f"A request needs room for a token, and has max_tokens={self.decoding.max_tokens}.")


@dataclass(slots=True)
class Completion:
    """What an engine has sampled for a request."""

    ticket: int
    tokens: list[int]
    """As sampled, the stop token included."""
    logprobs: list[float]
    """Under the distribution that each token was drawn from: after temperature, top-p and top-k."""
    versions: list[int]
    stop_reason: StopReason
    routes: Routes | None = None
    """For routing replay, the experts of the prompt's tokens and of all sampled tokens but the last."""
    supports: Supports | None = None


@dataclass(frozen=True)
class EngineContext:
    """What an engine has to know of the run that it serves."""

    longest: int = 2048
    """The most tokens of a prompt and its response together."""
    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda value: [value]
    """Every rank's value. All ranks have to call it at the same time."""
    server_nodes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Machines without ranks, each with the words that run a command there."""
    tokenizer: Any = None

    def gather_on_node(self, value: Any) -> dict[int, Any]:
        """The values of the ranks on this machine, by rank."""
        here = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        return {rank: theirs for rank, (node, theirs) in enumerate(self.gather((here, value))) if node == here}


ALONE = EngineContext()


class RequestQueue(Protocol):
    """The part of an `Engine` that generates. The controller has one that stands for the engines of all ranks."""

    def submit(self, requests: Sequence[Request]) -> list[int]: ...

    def poll(self) -> list[Completion]: ...

    def abort(self, tickets: Collection[int]) -> list[Completion]: ...

    def forget(self, dialogue: int) -> None: ...


class Engine(ABC):
    """Each rank has one. All ranks call `load_weights`, `sync` and `sleep` together, and the rest as they please."""

    prefills_apart = False
    """Whether reading new prompts takes a forward pass of its own, so that it pays to submit several at once."""
    stops_early = False

    @abstractmethod
    def submit(self, requests: Sequence[Request]) -> list[int]:
        """Queue requests. Returns a ticket for each."""

    @abstractmethod
    def poll(self) -> list[Completion]:
        """Work or wait for a moment, and return what has finished, which may be nothing."""

    @abstractmethod
    def abort(self, tickets: Collection[int]) -> list[Completion]:
        """End those of the requests that `poll` has not returned, and return what they have so far.

        One that has finished in the meantime comes back here, whole and with its true stop reason.
        """

    @abstractmethod
    def load_weights(self, weights: Iterable[tuple[str, Tensor]], version: int) -> None:
        """Serve these weights from now on. Nothing that was computed under the old ones is used again."""

    def sync(self, policy: Policy, version: int) -> None:
        """`load_weights` with the policy's weights, unless the engine has a shorter way, such as for an adapter."""
        self.load_weights(policy.serving_weights(), version)

    def forget(self, dialogue: int) -> None:  # noqa: B027
        """It has had its last request."""

    def sleep(self) -> None:  # noqa: B027
        """Leave the device's memory to the trainer until the next sync. Requests in flight go on after that."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever was started."""

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        """Submit, and wait for all, on an engine that has no other requests."""
        tickets = self.submit(requests)
        finished: dict[int, Completion] = {}
        while len(finished) < len(tickets):
            finished |= {completion.ticket: completion for completion in self.poll()}
        return [finished[ticket] for ticket in tickets]


class NoEngine(Engine):
    """For a run that never generates, and so needs no second copy of the model."""

    def submit(self, requests: Sequence[Request]) -> list[int]:
        raise ConfigError("A component asked for samples in a run that trains on given responses. Take it out.")

    def poll(self) -> list[Completion]:
        return []

    def abort(self, tickets: Collection[int]) -> list[Completion]:
        return []

    def load_weights(self, weights: Iterable[tuple[str, Tensor]], version: int) -> None: ...

    def sync(self, policy: Policy, version: int) -> None: ...


class EngineSpec(ABC):
    """The cheap description of an engine, which is what a config holds."""

    exact = True
    """Whether it computes as the trainer does. Samples of an engine that does not get an importance weight."""
    reports_support = False
    """Whether it can say which tokens top-p and top-k kept."""
    concurrent = False
    """Whether it generates on devices of its own, also between two calls to `poll`."""

    @abstractmethod
    def start(
        self, policy: Policy, device: torch.device, stop_tokens: Collection[int], site: EngineContext = ALONE
    ) -> Engine:
        """An engine for this policy's architecture. It gets its weights before its first request."""

    def generates_during_update(self, device: torch.device) -> bool:
        """Whether it has the memory to go on generating while the trainer computes on that device."""
        return self.concurrent

    def chosen(self, *, gpu: bool) -> EngineSpec:
        """The engine to use on this machine, where the config leaves that open."""
        return self

    def check_installed(self) -> None:  # noqa: B027
        """Raise a `ConfigError` if this Python lacks something that the engine needs."""

    def describe(self) -> str:
        return type(self).__name__
