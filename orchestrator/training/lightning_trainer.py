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


class _Placed(Strategy):
    """Baton has placed the weights and the optimiser's state, which under offload rest in main memory."""

    def setup(self, trainer: Trainer) -> None:
        """As Lightning's own, less the moves to the device and the DDP wrapper."""
        assert self.accelerator
        self.accelerator.setup(trainer)
        self.setup_optimizers(trainer)
        self.setup_precision_plugin()

    def teardown(self) -> None:
        """The model stays where it is: a stop saves it after `fit`."""


class _OneProcess(_Placed, SingleDeviceStrategy): ...


class _Ranks(_Placed, DDPStrategy):
    """Without the DDP wrapper, which wants the same passes on every rank.

    Ranks differ in how much they have to train, down to nothing. So gradients are summed once per optimiser step, by
    `Optimiser`, or else by FSDP2.
    """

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
        strategy = _Ranks()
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
