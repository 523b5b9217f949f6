"""A checkpoint's `tensors/`: optimisers and further models, as safetensors shards of `torch.distributed.checkpoint`."""

import itertools
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from torch import Tensor

from components.models.sharding import local
from orchestrator.runs import format_1
from orchestrator.runs.formats import MANIFEST, read_record

TENSORS = "tensors"
TensorSets = Mapping[str, Mapping[str, Tensor]]
"""By the name of an optimiser or a model, its tensors by their own names."""
_FILES, _LEAST_FILE_BYTES, _MOST_FILE_BYTES = 32, 1 << 24, 1 << 28


def save_tensors(sets: TensorSets, checkpoint: Path, rank: int) -> list[Path]:
    """Write this rank's shards, and return their files. No other rank is waited for."""
    # torch takes each rank that saves alone for the first, and would give the files of all the same names.
    own, tensors = checkpoint / TENSORS / f"rank-{rank}", _flat(sets)
    writer = dcp.HuggingFaceStorageWriter(str(own), _file_numbers(tensors), save_distributed=True)
    writer.per_thread_copy_ahead = 0  # Copying ahead would take a CUDA stream even in a run on the CPU.
    with _with_plain_errors():
        dcp.save(tensors, storage_writer=writer, planner=_OwnShards(), no_dist=True)
    files = [
        file.rename(own.with_name(file.name.replace("shard-00001", f"shard-{rank + 1:05d}")))
        for file in sorted(own.glob("*.safetensors"))
    ]
    shutil.rmtree(own)
    return files


def load_tensors(sets: TensorSets, checkpoint: Path) -> None:
    """Fill the tensors, of which a sharded one reads only this rank's part."""
    if read_record(checkpoint / MANIFEST)["format_version"] == 1:
        format_1.load_tensors(sets, checkpoint)
        return
    with _with_plain_errors():
        dcp.load(_flat(sets), storage_reader=dcp.HuggingFaceStorageReader(str(checkpoint / TENSORS)), no_dist=True)


@contextmanager
def _with_plain_errors() -> Iterator[None]:
    """torch wraps the error of its one rank, such as a full disk, and warns that there is only one."""
    warnings.filterwarnings("ignore", "torch.distributed is disabled, unavailable or uninitialized")
    try:
        yield
    except dcp.CheckpointException as error:
        raise next(iter(error.failures.values()))[0] from None


def _file_numbers(tensors: Mapping[str, Tensor]) -> dict[str, int]:
    """The writer holds a file's content in main memory up to three times, so the tensors are spread over several."""
    *starts, total = itertools.accumulate((local(tensor).nbytes for tensor in tensors.values()), initial=0)
    file_bytes = min(max(total // _FILES, _LEAST_FILE_BYTES), _MOST_FILE_BYTES)
    parts = [start // file_bytes for start in starts]
    numbers = {part: number for number, part in enumerate(dict.fromkeys(parts), start=1)}
    return {name: numbers[part] for name, part in zip(tensors, parts, strict=True)}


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
