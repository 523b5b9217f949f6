"""The Lightning trainer that drives the graph, with nothing switched on that Baton does itself."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.accelerators import CUDAAccelerator
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy, Strategy
from torch import Tensor

from orchestrator.training.place import Place


class _ClaimedGpus(CUDAAccelerator):
    """Each rank has claimed its device already. A scheduler may show it no other, which Lightning would refuse."""

    @staticmethod
    def parse_devices(devices: Any) -> list[int]:
        return [torch.cuda.current_device()] * devices


class _OneProcess(SingleDeviceStrategy):
    def teardown(self) -> None:
        """The model stays on its device: a stop saves it after `fit`."""


class _Ranks(DDPStrategy):
    """Without the DDP wrapper, which wants the same passes on every rank.

    Ranks differ in how much they have to train, down to nothing. So gradients are summed once per optimiser step, by
    `Optimiser`, or else by FSDP2.
    """

    def configure_ddp(self) -> None: ...

    def _register_ddp_hooks(self) -> None: ...

    def model_to_device(self) -> None: ...

    def teardown(self) -> None: ...

    def pre_backward(self, closure_loss: Tensor) -> None: ...


@contextmanager
def lightning_trainer(place: Place, device: torch.device, callback: Callback) -> Iterator[Trainer]:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    strategy: Strategy = _OneProcess(device)
    if place.size > 1:
        os.environ.update(
            RANK=str(place.rank),
            WORLD_SIZE=str(place.size),
            LOCAL_RANK=str(place.local_rank),
            GROUP_RANK=str(place.rank // place.local_size),
        )
        strategy = _Ranks(parallel_devices=[device] * place.local_size)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        yield Trainer(
            accelerator=_ClaimedGpus() if device.type == "cuda" else "cpu",
            devices=place.local_size,
            num_nodes=place.size // place.local_size,
            strategy=strategy,
            # Named, or Lightning would detect SLURM and take over its signals.
            plugins=[TorchElasticEnvironment() if place.size > 1 else LightningEnvironment()],
            callbacks=[callback],
            max_epochs=1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
        )
