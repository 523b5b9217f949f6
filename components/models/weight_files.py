"""Writing a Hugging Face model file by file, under its published names, so that no process needs all of it at once."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors.torch import save_file
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME

from components.models import deferred

LARGEST_FILE, SMALLEST_FILE = 4 * 10**9, 2**26
"""In bytes, the bounds for the size that files are filled up to. A transformer block is never split."""


@dataclass(frozen=True)
class WeightFile:
    name: str
    weights: Sequence[str]
    """By their names in the model."""
    writer: int = 0
    """The rank that writes it."""


def saved_weights(model: Any) -> dict[str, Tensor]:
    """What the files of a model hold. A tied weight is there once."""
    aliases = dict(model.named_parameters(remove_duplicate=False)).keys() - dict(model.named_parameters())
    left_out = aliases | set(model._keys_to_ignore_on_save or ())
    return {name: weight for name, weight in model.state_dict(keep_vars=True).items() if name not in left_out}


def file_limit(total_bytes: int, writers: int) -> int:
    """The bytes that a file is filled up to. With two files for each writer, they can be shared out evenly."""
    return LARGEST_FILE if writers == 1 else min(LARGEST_FILE, max(SMALLEST_FILE, total_bytes // (2 * writers)))


def plan_files(model: Any, writers: int = 1) -> list[WeightFile]:
    """Divide a model's weights into files, and those among the writers."""
    weights = saved_weights(model)
    groups: dict[str, list[str]] = {}
    for name in weights:  # A conversion may join several weights of one block, so they stay together.
        block = re.match(r".*?\.\d+\.", name)
        groups.setdefault(block[0] if block else name.rsplit(".", 2)[0], []).append(name)
    sizes = {
        group: sum(weights[name].numel() * weights[name].itemsize for name in own) for group, own in groups.items()
    }
    split = split_state_dict_into_shards_factory(
        sizes,
        get_storage_size=int,
        filename_pattern="model{suffix}.safetensors",
        max_shard_size=file_limit(sum(sizes.values()), writers),
    )
    file_sizes = {file: sum(sizes[group] for group in own) for file, own in split.filename_to_tensors.items()}
    loads, files = [0] * writers, []
    for file in sorted(file_sizes, key=lambda file: -file_sizes[file]):
        writer = loads.index(min(loads))
        loads[writer] += file_sizes[file]
        files.append(
            WeightFile(file, [name for group in split.filename_to_tensors[file] for name in groups[group]], writer)
        )
    return files


def write_files(
    model: Any, folder: Path, files: Sequence[WeightFile], writer: int, weight: Callable[[str], Tensor]
) -> list[Path]:
    """Write one writer's files, and return them. `weight` gives a whole weight by name.

    Writer 0 also writes the configs and the index of all files.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if writer == 0:
        _write_configs(model, folder)
        if len(files) > 1:
            _write_index(model, folder, files)
    own = [file for file in files if file.writer == writer]
    for file in own:
        _write_file(model, folder / file.name, {name: weight(name).detach().cpu() for name in file.weights})
    return [folder / file.name for file in own]


def write_model(model: Any, folder: Path) -> None:
    """Write an unsharded model. Weights that it has not read yet are in memory only while their file is written."""
    weights, unread = saved_weights(model), deferred.readers(model)

    def weight(name: str) -> Tensor:
        return unread[weights[name]](deferred.ALL_ROWS) if weights[name] in unread else weights[name]

    write_files(model, folder, plan_files(model), 0, weight)


def _write_file(model: Any, path: Path, weights: dict[str, Tensor]) -> None:
    published = revert_weight_conversion(model, weights)
    save_file({name: weight.contiguous() for name, weight in published.items()}, path, {"format": "pt"})


def _write_configs(model: Any, folder: Path) -> None:
    # Not straight into the folder: transformers would delete the files that other ranks have written there.
    with tempfile.TemporaryDirectory(dir=folder) as aside:
        model.save_pretrained(aside, state_dict={})
        for path in Path(aside).iterdir():
            shutil.move(path, folder / path.name)


def _write_index(model: Any, folder: Path, files: Sequence[WeightFile]) -> None:
    weights = saved_weights(model)
    empty = {name: torch.empty(each.shape, dtype=each.dtype, device="meta") for name, each in weights.items()}
    places: Mapping[str, str] = {
        name: file.name
        for file in files
        for name in revert_weight_conversion(model, {name: empty[name] for name in file.weights})
    }
    index = {"metadata": {"total_size": sum(each.nbytes for each in empty.values())}, "weight_map": places}
    (folder / SAFE_WEIGHTS_INDEX_NAME).write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")
