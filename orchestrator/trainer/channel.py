"""How a call that the controller makes on rank 0 runs on every rank: by torch's sends and receives, without pickles."""

import functools
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from components import errors, types
from components.engines.base import Decoding, EngineSpec, StopStrings
from components.engines.guides import LogitGuide
from components.types import needs
from components.utils.messages import by_name, from_message, to_message
from orchestrator.stopping.stop import Stop, Stopped
from orchestrator.trainer.background import in_thread

GRACE = 2.0
"""Seconds that a stop leaves a loss, an engine or another rank to return by itself, before it interrupts them."""

T = TypeVar("T")
Arguments = ParamSpec("Arguments")
Kind = TypeVar("Kind", bound=type)

_sendable: list[type] = [
    *(Decoding, StopStrings, needs.Need, needs.Of, needs.Old),
    *(types.Failure, types.ImageSource, types.Score, types.Source, types.StopReason, types.TokenSequence),
    *(types.Routes, types.Supports),
]


_OPEN_KINDS = (needs.Statistic, needs.HiddenStatistic, LogitGuide, EngineSpec)


def sendable(kind: Kind) -> Kind:
    """Marks a dataclass as one that a message may hold."""
    _sendable.append(kind)
    return kind


def sendable_classes() -> list[type]:
    """With the statistics, guides and engine specs of the modules that this rank has imported for its config."""
    return [*_sendable, *(each for kind in _OPEN_KINDS for each in _subclasses(kind))]


@sendable
@dataclass(frozen=True)
class PerRank(Generic[T]):
    """An argument with a value for each rank, of which a rank is sent only its own."""

    values: Sequence[T]

    @property
    def own(self) -> T:
        return self.values[0]


class Abandoned(Exception):
    """Raised on all ranks at the same point of a call, so that they can still save. Its cause is any rank's error."""


@sendable
@dataclass(frozen=True)
class _Abandonment:
    """A rank's reply in place of a result."""

    error: str = ""
    """The name of the error's class, if this rank had one."""
    message: str = ""
    traceback: str = ""


class RankError(Exception):
    """An exception in the user's code on another rank. That rank's traceback is attached as a note."""


class Channel:
    """Connects rank 0 with each other rank. One thread on each uses it, so a process has one for each such thread."""

    def __init__(self, stop: Stop, size: int = 1, group: Any = None, *, is_interruptible: bool = False) -> None:
        """`is_interruptible` lets a stop or a deadline end the wait for other ranks, where no save depends on them."""
        self._stop, self.size, self.group = stop, size, group
        self._is_interruptible = is_interruptible and size > 1
        self._awaited: Future[list[Any]] | None = None
        self.is_mid_call = False
        """True after a call that broke off on rank 0. The other ranks may still be waiting inside it."""
        self._classes: dict[str, type] = {}

    def call(self, method: Callable[..., T], target: object, arguments: Sequence[Any], options: Any) -> list[T]:
        """On rank 0: run the method on every rank's `target`, and return the results by rank."""
        with self._stop.deferred():
            if self.is_mid_call and self.size > 1:
                raise errors.RunError("The ranks cannot be reached, since an earlier call to them broke off.")
            self.is_mid_call = True
            if self.size > 1:
                self._send_call(method.__qualname__, arguments, options)
            abandoned = None
            try:
                result = method(target, *arguments, **options)
            except Abandoned as error:
                abandoned = error
            replies = self.replies()
            if abandoned or any(isinstance(each, _Abandonment) for each in replies):
                raise (abandoned and abandoned.__cause__) or _error_in(replies) or Stopped
        return [result, *replies]

    def replies(self) -> list[Any]:
        """The other ranks' replies to the last call. After an interruption, calling it again goes on waiting."""
        if self._is_interruptible:
            self._awaited = self._awaited or in_thread(self._receive_all)
            with self._stop.interruptible(grace=GRACE):
                replies = self._awaited.result()
        else:
            replies = self._receive_all()
        self._awaited, self.is_mid_call = None, False
        return replies

    def serve(self, *targets: object) -> None:
        """On another rank: run the calls of rank 0, until that closes the channel."""
        by_class = {type(target).__name__: target for target in targets}
        while (message := self.receive(0)) is not None:
            name, arguments, options = message
            kind, _, method = name.partition(".")
            try:
                result = getattr(by_class[kind], method).__wrapped__(by_class[kind], *arguments, **options)
            except Abandoned as abandoned:
                result = _abandonment(abandoned.__cause__)
            self.send(0, result)

    def close(self) -> None:
        for rank in range(1, self.size):
            self.send(rank, None)

    def send(self, rank: int, value: Any) -> None:
        self._send_to([rank], value)

    def receive(self, rank: int) -> Any:
        dist.recv(torch.from_numpy(length := np.empty(1, np.int64)), rank, self.group)
        dist.recv(torch.from_numpy(message := np.empty(length[0], np.uint8)), rank, self.group)
        return from_message(message, self._find_class)

    def _receive_all(self) -> list[Any]:
        return [self.receive(rank) for rank in range(1, self.size)]

    def _send_call(self, name: str, arguments: Sequence[Any], options: Any) -> None:
        if not any(isinstance(each, PerRank) for each in arguments):
            self._send_to(range(1, self.size), (name, arguments, options))
            return
        for rank in range(1, self.size):
            own = [PerRank([each.values[rank]]) if isinstance(each, PerRank) else each for each in arguments]
            self.send(rank, (name, own, options))

    def _send_to(self, ranks: Iterable[int], value: Any) -> None:
        message = to_message(value)
        tensors = torch.from_numpy(np.array([len(message)], np.int64)), torch.from_numpy(message)
        for rank in ranks:
            for tensor in tensors:
                dist.send(tensor, rank, self.group)

    def _find_class(self, name: str) -> type | None:
        if name not in self._classes:  # Its module may have been imported since the last look.
            self._classes = by_name(sendable_classes())
        return self._classes.get(name)


class _HasChannel(Protocol):
    @property
    def channel(self) -> Channel: ...


Target = TypeVar("Target", bound=_HasChannel)


def on_every_rank(
    method: Callable[Concatenate[Target, Arguments], T],
) -> Callable[Concatenate[Target, Arguments], list[T]]:
    """Calling the method on rank 0 runs it on all ranks at once, and returns the list of their results."""

    @functools.wraps(method)
    def call(self: Target, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> list[T]:
        return self.channel.call(method, self, arguments, options)

    return call


def _abandonment(error: BaseException | None) -> _Abandonment:
    if error is None or isinstance(error, Stopped):
        return _Abandonment()
    return _Abandonment(type(error).__name__, str(error), "".join(traceback.format_exception(error)))


def _error_in(replies: Sequence[Any]) -> Exception | None:
    for rank, reply in enumerate(replies, start=1):
        if isinstance(reply, _Abandonment) and reply.error:
            if ours := {kind.__name__: kind for kind in _subclasses(errors.BatonError)}.get(reply.error):
                return ours(reply.message)
            error = RankError(f"{reply.error} on rank {rank}: {reply.message}")
            error.add_note(reply.traceback)
            return error
    return None


def _subclasses(kind: Any) -> Iterator[Any]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
