"""Finding each weight of a model in its safetensors files, so that some of its rows can be read without the rest.

The files may have other names than the modules, or a tensor for each expert. transformers' own conversions say how.
"""

import copy
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from transformers import PreTrainedConfig
from transformers import core_model_loading as conversions
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.quantizers import AutoHfQuantizer
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

from components.models.deferred import ALL_ROWS, Reader, defer

_ROWS_COMPARED = 4096


@dataclass(frozen=True)
class _Stored:
    """A tensor in a file."""

    file: str
    key: str
    shape: Sequence[int]

    def read(self, rows: slice = ALL_ROWS) -> Tensor:
        # Opened anew and copied, so that no page of the file stays in this process's memory.
        with safe_open(self.file, "pt") as file:
            return (file.get_slice(self.key)[rows] if self.shape else file.get_tensor(self.key)).clone()

    def empty(self) -> Tensor:
        return torch.empty(tuple(self.shape), device="meta")


@dataclass(frozen=True)
class _Conversion:
    """Stored tensors that a converter makes one or more of the model's weights of."""

    model: Any
    first_name: str
    converter: Any
    sources: dict[str, list[_Stored]] = field(default_factory=dict)
    """By the converter's pattern that they match."""

    def readers(self) -> dict[str, Reader]:
        return {name: self._reader(name) for name in self._converted(_Stored.empty, ALL_ROWS)}

    def _reader(self, name: str) -> Reader:
        if self._has_a_source_for_each_row():
            return lambda rows: self._converted(_Stored.read, rows)[name]
        return lambda rows: self._converted(_Stored.read, ALL_ROWS)[name][rows]

    def _has_a_source_for_each_row(self) -> bool:
        """This holds for experts that are stored one by one, and stacked in the model."""
        first, *others = self.converter.operations
        is_stacked = type(first) is conversions.MergeModulelist and first.dim == 0
        return is_stacked and all(type(each) is conversions.Concatenate and each.dim > 0 for each in others)

    def _converted(self, read: Callable[[_Stored], Tensor], chosen: slice) -> dict[str, Tensor]:
        converter = copy.deepcopy(self.converter)
        for pattern, tensors in self.sources.items():
            for stored in tensors[chosen]:
                converter.add_tensor(self.first_name, stored.key, pattern, functools.partial(read, stored))
        results = converter.convert(self.first_name, model=self.model, config=self.model.config)
        return {name: result[0] if isinstance(result, list) else result for name, result in results.items()}


def plain_weight_files(source: str, revision: str | None) -> list[str]:
    """The safetensors files of the model in that folder or on the hub, or none if it has other files."""
    config, _ = PreTrainedConfig.get_config_dict(source, revision=revision)
    if config.get("transformers_weights"):
        return []

    def find(name: str) -> str | None:
        return cached_file(source, name, revision=revision, _raise_exceptions_for_missing_entries=False)

    if single := find(SAFE_WEIGHTS_NAME):
        return [single]
    index = find(SAFE_WEIGHTS_INDEX_NAME)
    names = set(json.loads(Path(index).read_bytes())["weight_map"].values()) if index else set()
    return [str(cached_file(source, name, revision=revision)) for name in sorted(names)]


def defer_to_files(model: Any, files: Sequence[str], quantization: Mapping[str, Any]) -> None:
    """Complete a model that was loaded onto the meta device: it gets its buffers, and a reader for each parameter.

    With the `quantization` config of the files, the readers dequantise.
    """
    settings = {**quantization, "dequantize": True}
    quantizer = AutoHfQuantizer.from_config(settings, pre_quantized=True) if quantization else None
    found = _readers(model, files, get_model_conversion_mapping(model, hf_quantizer=quantizer))
    _tie_equal_weights(model, found)
    _restore_buffers(model, found)
    for name, weight in model.named_parameters(remove_duplicate=False):
        if name in found and weight.ndim:
            defer(model, name, found[name])
        elif name in found:
            torch.utils.swap_tensors(weight, torch.nn.Parameter(found[name](ALL_ROWS).to(weight.dtype)))


def _readers(model: Any, files: Sequence[str], transforms: Sequence[Any]) -> dict[str, Reader]:
    """By the names in the model's state dict."""
    state, prefix = model.state_dict(), model.base_model_prefix
    renamings = [each for each in transforms if isinstance(each, conversions.WeightRenaming)]
    converters = [each for each in transforms if isinstance(each, conversions.WeightConverter)]
    by_pattern = {pattern: each for each in converters for pattern in each.source_patterns}
    found: dict[str, Reader] = {}
    converted: dict[str, _Conversion] = {}
    for stored in sorted(_contents(files), key=lambda stored: conversions.dot_natural_key(stored.key)):
        name, pattern = conversions.rename_source_key(stored.key, renamings, converters, prefix, state)
        if name not in state and stored.key in state:
            name, pattern = stored.key, None
        if name in state and pattern is None:
            found[name] = stored.read
        elif name in state and pattern:
            conversion = converted.setdefault(name, _Conversion(model, name, by_pattern[pattern]))
            conversion.sources.setdefault(pattern, []).append(stored)
    return found | {name: reader for each in converted.values() for name, reader in each.readers().items()}


def _contents(files: Sequence[str]) -> list[_Stored]:
    contents = []
    for path in files:
        with safe_open(path, "pt") as file:
            contents += [_Stored(path, key, file.get_slice(key).get_shape()) for key in file.keys()]  # noqa: SIM118
    return contents


def _tie_equal_weights(model: Any, found: Mapping[str, Reader]) -> None:
    """Where the files have both of two tied weights, transformers ties them if they are equal."""
    for target, source in list(model.all_tied_weights_keys.items()):
        if target not in found or source not in found:
            continue
        weight, (owner, _, name) = model.get_parameter(source), target.rpartition(".")
        parts = (
            slice(first, min(first + _ROWS_COMPARED, len(weight))) for first in range(0, len(weight), _ROWS_COMPARED)
        )
        if all(torch.equal(found[target](rows).float(), found[source](rows).float()) for rows in parts):
            setattr(model.get_submodule(owner), name, weight)
        else:
            setattr(model.get_submodule(owner), name, torch.nn.Parameter(torch.empty_like(weight)))
            del model.all_tied_weights_keys[target]


def _restore_buffers(model: Any, found: Mapping[str, Reader]) -> None:
    """Read those that are stored, and have the model compute the others, such as its rotary frequencies."""
    for name, buffer in list(model.named_buffers(remove_duplicate=False)):
        owner, _, own_name = name.rpartition(".")
        module = model.get_submodule(owner)
        if name in found:
            values = found[name](ALL_ROWS).to(buffer.dtype)
            values._is_hf_initialized = True  # type: ignore[attr-defined]
        else:
            values = torch.empty_like(buffer, device="cpu")
            module._is_hf_initialized = False
        setattr(module, own_name, values)
    model.initialize_weights()
