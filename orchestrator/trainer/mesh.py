"""The device mesh: which ranks share a model's weights, and which share a micro-batch.

Its dimensions are replica × data × context, so the ranks of a replica, and of a micro-batch, are neighbours.
"""

from dataclasses import dataclass
from typing import Any

import torch.distributed as dist
from torch.distributed import device_mesh

from orchestrator.trainer.ranks import PATIENCE, Ranks


@dataclass(frozen=True)
class Mesh:
    weights: device_mesh.DeviceMesh
    """For FSDP: the ranks that a model is sharded over, after a dimension of replicas if there are several."""
    context_group: Any
    """The process group of the ranks that share this one's micro-batches, or None if it has them to itself."""

    @classmethod
    def of(cls, ranks: Ranks, replicas: int, context: int) -> "Mesh":
        sizes = {"replica": replicas, "data": ranks.size // (replicas * context), "context": context}
        mesh = device_mesh.init_device_mesh(ranks.device.type, tuple(sizes.values()), mesh_dim_names=tuple(sizes))
        shards = "data"
        if context > 1:
            mesh["data", "context"]._flatten(shards := "shard")
        weights = mesh["replica", shards] if replicas > 1 else mesh[shards]
        for group in (*weights.get_all_groups(), mesh.get_group("context")):
            if dist.get_backend(group) in ("gloo", "nccl"):  # One rank may take far longer to read its weights.
                dist.distributed_c10d._set_pg_timeout(PATIENCE, group)
        return cls(weights, mesh.get_group("context") if context > 1 else None)
