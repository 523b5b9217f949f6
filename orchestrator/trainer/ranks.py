"""The process groups of a run, as one of its ranks sees them."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import wait
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import torch
import torch.distributed as dist

from components.utils.collectives import all_gather
from orchestrator.stopping.stop import Stop, Stopped
from orchestrator.trainer.background import in_thread
from orchestrator.trainer.channel import Channel
from orchestrator.trainer.layout import ONE_PROCESS, RankLayout

T = TypeVar("T")
PATIENCE = timedelta(days=7)
"""Ranks wait for the controller however long it takes. A dead rank is noticed by its closed connections."""
_TIME_TO_CLOSE = 10.0


@dataclass(frozen=True)
class Ranks:
    layout: RankLayout
    device: torch.device
    stop: Stop
    training: Channel
    rollouts: Channel
    """For generating and scoring, which may go on during an update."""
    checkpoints: Channel
    """For the threads that write a checkpoint beside the next step."""

    @classmethod
    def alone(cls, device: torch.device, stop: Stop | None = None) -> "Ranks":
        stop = stop or Stop()
        return cls(ONE_PROCESS, device, stop, Channel(stop), Channel(stop), Channel(stop))

    @classmethod
    @contextlib.contextmanager
    def joined(
        cls, layout: RankLayout, device: torch.device, stop: Stop, *, sharded: bool = False
    ) -> Iterator["Ranks"]:
        """Meet the other ranks. FSDP needs a process group even for one rank, as under offload."""
        if layout.rendezvous is None and not sharded:
            yield cls.alone(device, stop)
            return
        # On a thread, since the wait for the other ranks hears no signal.
        meeting = in_thread(lambda: _process_groups(layout, device))
        with stop.interruptible():
            while not wait([meeting], 0.2).done:
                if layout.rank and stop.has_run_ended():  # Rank 0 has refused the run, and will not come.
                    raise Stopped
        training, rollouts, checkpoints = (
            Channel(stop, layout.size, group, is_interruptible=name == "rollouts")
            for name, group in zip(("training", "rollouts", "checkpoints"), meeting.result(), strict=True)
        )
        ranks = cls(layout, device, stop, training, rollouts, checkpoints)
        try:
            yield ranks
        except BaseException:
            if layout.rank or ranks.training.is_mid_call:  # The others may be waiting for this rank in a collective.
                abort_collectives()
            raise
        finally:
            if dist.is_initialized():
                dist.destroy_process_group()

    @property
    def rank(self) -> int:
        return self.layout.rank

    @property
    def size(self) -> int:
        return self.layout.size

    def all_gather(self, value: T) -> list[T]:
        """Every rank's value. All ranks have to call it, on the thread that trains."""
        return all_gather(value, self.training.group) if self.size > 1 else [value]

    def total(self, number: float) -> float:
        """The sum of every rank's number. All ranks have to call it, on the thread that trains."""
        if self.size == 1:
            return number
        dist.all_reduce(tensor := torch.tensor([number], dtype=torch.float64), group=self.training.group)
        return tensor.item()

    def dismiss(self) -> None:
        """On rank 0: let the other ranks end in good order, where they can still be reached."""

        def close() -> None:
            if self.rollouts.is_mid_call:
                self.rollouts.replies()
            self.rollouts.close()
            self.training.close()

        if self.size > 1 and not self.training.is_mid_call:
            with contextlib.suppress(RuntimeError, TimeoutError):
                in_thread(close).result(_TIME_TO_CLOSE)


def abort_collectives() -> None:
    """NCCL waits for a dead rank for good, where gloo raises an error."""
    if dist.is_initialized() and dist.get_backend() == "nccl":
        dist.distributed_c10d._abort_process_group()


def _process_groups(layout: RankLayout, device: torch.device) -> list[Any]:
    """The default group for weights and gradients, and a gloo group for each channel, so no message needs a GPU."""
    store: dist.Store = dist.HashStore()
    if layout.rendezvous:  # Never a TCPStore, which takes no secret and listens on every interface.
        store = dist.FileStore(unquote(urlsplit(layout.rendezvous).path), layout.size)
    store.set_timeout(PATIENCE)
    store.set(f"rank {layout.rank}", "present")
    store.wait([f"rank {rank}" for rank in range(layout.size)])  # A meeting that is given up leaves torch untouched.
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, timeout=PATIENCE, world_size=layout.size, rank=layout.rank, store=store)
    return [dist.new_group(backend="gloo", timeout=PATIENCE) for _ in range(3)]
