"""The processes of a run, and what they tell each other."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import torch
import torch.distributed as dist

from orchestrator.training.place import Place
from orchestrator.training.stop import Stop, Stopped

T = TypeVar("T")
_PATIENCE = timedelta(hours=6)
"""Ranks wait for each other's longest response. A dead rank is noticed by whoever started it, not by this."""


@dataclass(frozen=True)
class Ranks:
    stop: Stop
    rank: int = 0
    size: int = 1
    _messages: Any = None
    """A gloo group, so that Python objects never pass through a GPU."""
    _background_messages: Any = None

    @classmethod
    @contextlib.contextmanager
    def joined(cls, place: Place, device: torch.device, stop: Stop, *, sharded: bool = False) -> Iterator["Ranks"]:
        if place.rendezvous is None and not sharded:
            yield cls(stop)
            return
        backend = "nccl" if device.type == "cuda" else "gloo"
        store: dist.Store = dist.HashStore()
        if place.rendezvous:  # Never a TCPStore, which takes no secret and listens on every interface.
            store = dist.FileStore(unquote(urlsplit(place.rendezvous).path), place.size)
        store.set_timeout(_PATIENCE)
        dist.init_process_group(backend, timeout=_PATIENCE, world_size=place.size, rank=place.rank, store=store)
        groups = [dist.new_group(backend="gloo", timeout=_PATIENCE) for _ in range(2)]
        yield cls(stop, place.rank, place.size, *groups)
        dist.destroy_process_group()

    @property
    def leads(self) -> bool:
        """Rank 0 alone writes the run folder."""
        return self.rank == 0

    def in_background(self) -> "Ranks":
        """For a second thread, whose messages must not cross the first one's."""
        return replace(self, _messages=self._background_messages)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value, group=self._messages)
        return values

    def from_leader(self, work: Callable[[], T]) -> T:
        """Rank 0 does the work while the others wait for its result."""
        results: list[Any] = self.gather(work() if self.leads else None)
        return results[0]

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This rank's run of the items."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def join_shares(self, work: Callable[[], list[T]]) -> list[T]:
        """Every rank's results, in order. A stop drops the work at once, and then raises `Stopped` on all ranks."""
        result = None
        with contextlib.suppress(Stopped), self.stop.interruptible():
            result = work()
        shares = self.gather(result)
        if any(share is None for share in shares):
            raise Stopped
        return [item for share in shares for item in share or ()]

    def stop_if_asked(self) -> None:
        if any(self.gather(self.stop.requested)):
            raise Stopped

    def sum_in_place(self, tensors: Iterable[torch.Tensor]) -> None:
        if self.size > 1:
            for pending in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
                pending.wait()
