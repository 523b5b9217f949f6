"""Spreading a model over the ranks, by Lightning's strategies: one device, DDP, or FSDP2 on a device mesh."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning.fabric.accelerators import CPUAccelerator, CUDAAccelerator
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.strategies import DDPStrategy, ModelParallelStrategy, SingleDeviceStrategy, Strategy
from torch import Tensor, nn, zeros_like
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FSDPModule
from torch.nn.parallel import DistributedDataParallel

from components.models.policy import ModelInput, Policy
from components.types.needs import Key
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.mesh import Mesh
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


class _ClaimedGpu(CUDAAccelerator):
    def setup_device(self, device: torch.device) -> None:
        """Lightning would also advise TF32, which would change the results in float32."""
        torch.cuda.set_device(device)


class _DdpOnThisStream(DDPStrategy):
    def _determine_ddp_device_ids(self) -> None:
        """Given a GPU's id, Lightning builds DDP on a side stream. That would not wait for the layers which add to
        their gradients in place.
        """

    def setup_module(self, module: nn.Module) -> DistributedDataParallel:
        with warnings.catch_warnings():  # The oldest torch that Baton supports lacks this option's new name.
            warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
            return super().setup_module(module)


class _ShardedOnOurMesh(ModelParallelStrategy):
    def __init__(self, mesh: DeviceMesh, device: torch.device, *, offload: bool) -> None:
        place: Any = lambda policy, mesh: policy.place(device, mesh=mesh, offload=offload)  # noqa: E731
        super().__init__(place)
        self._device_mesh = mesh

    def setup_environment(self) -> None:
        """Lightning would build a mesh of its own, which has neither replicas nor context parallelism."""
        Strategy.setup_environment(self)
        self._setup_distributed()


class TrainedOutputs(nn.Module):
    """A policy's outputs as the result of `forward`, which is the only way in that DDP knows."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, inputs: Sequence[ModelInput], wanted: Sequence[Key]) -> list[Tensor]:
        outputs = self.policy.outputs(inputs, wanted)
        return [outputs[key] for key in wanted]


class Parallelism:
    def __init__(self, ranks: Ranks, *, sharded: bool, offload: bool, replicas: int = 1, context: int = 1) -> None:
        self.is_sharded, self._ranks, self._has_replicas = sharded, ranks, replicas > 1
        self._mesh = Mesh.of(ranks, replicas, context) if sharded or context > 1 else None
        self._strategy = _strategy(ranks, self._mesh.weights if self._mesh and sharded else None, offload)
        self._strategy.setup_environment()

    def place(self, policy: Policy) -> None:
        """Move a model to this rank's device, whole or as its shard."""
        if self.is_sharded:
            self._strategy.setup_module(policy)
        else:
            policy.place(self._ranks.device)
        policy.context_group = self._mesh and self._mesh.context_group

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

    @contextmanager
    def accumulating(self, module: nn.Module) -> Iterator[None]:
        """For every micro-batch but the last. DDP's ranks and FSDP's replicas sum their gradients only after that."""
        if isinstance(module, DistributedDataParallel):
            with module.no_sync():
                yield
        elif self._has_replicas and isinstance(module.policy, FSDPModule):
            module.policy.set_requires_all_reduce(False)
            try:
                yield
            finally:
                module.policy.set_requires_all_reduce(True)
        else:
            yield


def _strategy(ranks: Ranks, mesh: DeviceMesh | None, offload: bool) -> Strategy:
    layout, device = ranks.layout, ranks.device
    accelerator = _ClaimedGpu() if device.type == "cuda" else CPUAccelerator()
    if mesh is None and layout.size == 1:
        return SingleDeviceStrategy(device, accelerator)
    strategy: DDPStrategy | ModelParallelStrategy
    if mesh is not None:
        strategy = _ShardedOnOurMesh(mesh, device, offload=offload)
    else:
        # A micro-batch may leave out a vision tower, an expert or a head. All ranks have loaded the same weights.
        options = {"broadcast_buffers": False, "init_sync": False, "gradient_as_bucket_view": True}
        strategy = _DdpOnThisStream(find_unused_parameters=True, **options)  # type: ignore[arg-type]
    strategy.accelerator, strategy.cluster_environment = accelerator, _StartedRanks(layout)
    strategy.parallel_devices, strategy.num_nodes = [device] * layout.local_size, layout.size // layout.local_size
    return strategy
