"""Spreading a model over the ranks, by Lightning's strategies: one device, DDP, or FSDP2 on a device mesh."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from lightning.fabric.accelerators import CPUAccelerator, CUDAAccelerator
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.strategies import DDPStrategy, ModelParallelStrategy, SingleDeviceStrategy, Strategy
from torch import Tensor, nn, zeros_like
from torch.nn.parallel import DistributedDataParallel

from components.models.policy import ModelInput, Policy
from components.types.needs import Key
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.ranks import Ranks


class _StartedRanks(LightningEnvironment):
    """Tells Lightning of ranks that have been started and have met already."""

    creates_processes_externally = True

    def __init__(self, layout: RankLayout) -> None:
        super().__init__()
        self._layout = layout

    def local_rank(self) -> int:
        return self._layout.local_rank

    def node_rank(self) -> int:
        return self._layout.rank // self._layout.local_size


class _DdpOnThisStream(DDPStrategy):
    def _determine_ddp_device_ids(self) -> None:
        """Given a GPU's id, Lightning builds DDP on a side stream. That would not wait for the layers which add to
        their gradients in place.
        """


class TrainedOutputs(nn.Module):
    """A policy's outputs as the result of `forward`, which is the only way in that DDP knows."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, inputs: Sequence[ModelInput], wanted: Sequence[Key]) -> list[Tensor]:
        outputs = self.policy.outputs(inputs, wanted)
        return [outputs[key] for key in wanted]


class Parallelism:
    def __init__(self, ranks: Ranks, *, sharded: bool, offload: bool) -> None:
        self.is_sharded, self._ranks = sharded, ranks
        self._strategy = _strategy(ranks, sharded, offload)
        self._strategy.setup_environment()

    def place(self, policy: Policy) -> None:
        """Move a model to this rank's device, whole or as its shard."""
        if self.is_sharded:
            self._strategy.setup_module(policy)
        else:
            policy.place(self._ranks.device)

    def for_training(self, policy: Policy) -> nn.Module:
        """A placed model as a module whose backward pass leaves on each rank the gradient of all ranks together."""
        # Made now and kept: DDP takes them over, and a weight that nothing was computed for has a gradient of zero.
        for weight in policy.parameters():
            if weight.requires_grad:
                weight.grad = zeros_like(weight)
        module = TrainedOutputs(policy)
        return module if self.is_sharded else self._strategy.setup_module(module)

    def backward(self, loss: Tensor) -> None:
        """The loss has the whole optimiser step's denominator already, so DDP's mean over the ranks is undone."""
        self._strategy.backward(loss if self.is_sharded or self._ranks.size == 1 else loss * self._ranks.size, None)

    @staticmethod
    def accumulating(module: nn.Module) -> AbstractContextManager[None]:
        """For every micro-batch but the last, whose gradients DDP need not exchange."""
        return module.no_sync() if isinstance(module, DistributedDataParallel) else nullcontext()


def _strategy(ranks: Ranks, sharded: bool, offload: bool) -> Strategy:
    layout, device = ranks.layout, ranks.device
    accelerator = CUDAAccelerator() if device.type == "cuda" else CPUAccelerator()
    if not sharded and layout.size == 1:
        return SingleDeviceStrategy(device, accelerator)
    strategy: DDPStrategy | ModelParallelStrategy
    if sharded:
        shard: Any = functools.partial(_shard, ranks, offload)
        strategy = ModelParallelStrategy(shard, data_parallel_size=layout.size, tensor_parallel_size=1)
    else:
        # A micro-batch may leave out a vision tower, an expert or a head. All ranks have loaded the same weights.
        options = {"broadcast_buffers": False, "init_sync": False, "gradient_as_bucket_view": True}
        strategy = _DdpOnThisStream(find_unused_parameters=True, **options)  # type: ignore[arg-type]
    strategy.accelerator, strategy.cluster_environment = accelerator, _StartedRanks(layout)
    strategy.parallel_devices, strategy.num_nodes = [device] * layout.local_size, layout.size // layout.local_size
    return strategy


def _shard(ranks: Ranks, offload: bool, policy: Policy, mesh: Any) -> Policy:
    return policy.place(ranks.device, mesh=mesh["data_parallel"], offload=offload)
