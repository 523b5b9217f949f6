"""Reading the tensors of a checkpoint in format 1, which 0.1.0 wrote.

Each rank wrote `NAME_RANK.safetensors` with its rows of each tensor, named by the tensor and the first row.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from components.models.sharding import local, local_rows
from components.types import POLICY

_FILE_NAMES = {POLICY: "optimiser"}


def load_tensors(sets: Mapping[str, Mapping[str, Tensor]], checkpoint: Path) -> None:
    """Fill the tensors, reading only this rank's rows."""
    for name, tensors in sets.items():
        for file in checkpoint.glob(f"{_FILE_NAMES.get(name, name)}_[0-9]*.safetensors"):
            _load_rows(tensors, file)


def _load_rows(tensors: Mapping[str, Tensor], file: Path) -> None:
    with safe_open(file, "pt") as saved:
        for entry in saved.keys():  # noqa: SIM118
            key, _, number = entry.rpartition("/")
            if key not in tensors:
                continue
            stored, first, held = saved.get_slice(entry), int(number), local_rows(tensors[key])
            start, end = max(first, held.start), min(first + stored.get_shape()[0], held.stop)
            if start < end:
                target = torch.atleast_1d(local(tensors[key]))
                target[start - held.start : end - held.start] = stored[start - first : end - first]
