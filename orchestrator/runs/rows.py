"""Tensors on disk by their rows, so that what any number of ranks has written can be read by any other number."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from components.models.sharding import local, local_rows


def save_rows(tensors: Mapping[str, Tensor], folder: Path, name: str, rank: int) -> None:
    """The rows that this rank holds, each under its tensor's name and the number of the first."""
    rows = {
        f"{key}/{held.start}": torch.atleast_1d(local(tensor)).cpu().contiguous()
        for key, tensor in tensors.items()
        if (held := local_rows(tensor))
    }
    save_file(rows, folder / f"{name}_{rank}.safetensors")


def load_rows(tensors: Mapping[str, Tensor], folder: Path, name: str, *, only_these: bool = False) -> None:
    """Fill the tensors, reading just this rank's rows."""
    for file in folder.glob(f"{name}_[0-9]*.safetensors"):
        with safe_open(file, "pt") as saved:
            for entry in saved.keys():  # noqa: SIM118
                key, _, number = entry.rpartition("/")
                if only_these and key not in tensors:
                    continue
                stored, first, held = saved.get_slice(entry), int(number), local_rows(tensors[key])
                start, end = max(first, held.start), min(first + stored.get_shape()[0], held.stop)
                if start < end:
                    target = torch.atleast_1d(local(tensors[key]))
                    target[start - held.start : end - held.start] = stored[start - first : end - first]
