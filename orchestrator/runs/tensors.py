"""A checkpoint's `tensors/`: optimisers and further models, as safetensors shards of `torch.distributed.checkpoint`."""

import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from torch import Tensor

from orchestrator.runs import format_1
from orchestrator.runs.formats import MANIFEST, read_record

TENSORS = "tensors"
TensorSets = Mapping[str, Mapping[str, Tensor]]
"""By the name of an optimiser or a model, its tensors by their own names."""

warnings.filterwarnings("ignore", "torch.distributed is disabled, unavailable or uninitialized")


def save_tensors(sets: TensorSets, checkpoint: Path, rank: int) -> Path:
    """Write this rank's shards, and return their file. No other rank is waited for."""
    # torch takes each rank that saves alone for the first, and would give all of their files one name.
    own = checkpoint / TENSORS / f"rank-{rank}"
    try:
        writer = dcp.HuggingFaceStorageWriter(str(own), save_distributed=True)
        dcp.save(_flat(sets), storage_writer=writer, planner=_OwnShards(), no_dist=True)
    except dcp.CheckpointException as error:
        raise next(iter(error.failures.values()))[0] from None
    (file,) = own.glob("*.safetensors")
    named = file.rename(own.with_name(f"shard-{rank + 1:05d}-model-00001-of-00001.safetensors"))
    shutil.rmtree(own)
    return named


def load_tensors(sets: TensorSets, checkpoint: Path) -> None:
    """Fill the tensors, of which a sharded one reads only this rank's part."""
    if read_record(checkpoint / MANIFEST)["format_version"] == 1:
        format_1.load_tensors(sets, checkpoint)
        return
    try:
        dcp.load(_flat(sets), storage_reader=dcp.HuggingFaceStorageReader(str(checkpoint / TENSORS)), no_dist=True)
    except dcp.CheckpointException as error:
        raise next(iter(error.failures.values()))[0] from None


class _OwnShards(dcp.DefaultSavePlanner):
    def create_global_plan(self, all_plans: list[dcp.SavePlan]) -> tuple[list[dcp.SavePlan], dcp.Metadata]:
        """Without torch's check that the shards cover each tensor, which one rank's do not."""
        return all_plans, dcp.Metadata({})


def _flat(sets: TensorSets) -> dict[str, Tensor]:
    """Views of the live tensors. The reader takes slices, which a tensor without dimensions does not have."""
    return {
        f"{name}/{key}": tensor.detach() if tensor.ndim else torch.atleast_1d(tensor.detach())
        for name, tensors in sets.items()
        for key, tensor in tensors.items()
    }
