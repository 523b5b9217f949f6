"""What ranks send each other: arrays in safetensors, and the structure around them in JSON.

Nothing is pickled, so reading a message runs no code. Of classes, the receiver builds only those that it names.
"""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from components.types import TokenArray
from components.types.needs import Statistic

_STRUCTURE = "structure"
_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def encode(value: Any) -> bytes:
    """`value` may hold numbers, text, bytes, containers, arrays, tensors, enums, dataclasses and statistics."""
    arrays: dict[str, np.ndarray] = {}

    def stored(array: np.ndarray) -> str:
        arrays[name := str(len(arrays))] = np.require(array, requirements="C")
        return name

    def tagged(item: Any) -> Any:
        if item is None or type(item) in (bool, int, float, str):
            return item
        if isinstance(item, np.ndarray | np.generic):
            return ["array" if isinstance(item, np.ndarray) else "scalar", stored(np.asarray(item))]
        if isinstance(item, TokenArray):
            return ["tokens", stored(np.asarray(item))]
        if isinstance(item, bytes):
            return ["bytes", stored(np.frombuffer(item, np.uint8))]
        if isinstance(item, torch.Tensor):
            known_to_numpy = item.float() if item.dtype == torch.bfloat16 else item
            return ["tensor", stored(known_to_numpy.detach().cpu().numpy()), str(item.dtype).removeprefix("torch.")]
        if isinstance(item, Enum):
            return ["enum", _name(type(item)), item.name]
        if isinstance(item, Mapping):
            return ["dict", [[tagged(key), tagged(each)] for key, each in item.items()]]
        if dataclasses.is_dataclass(item) or isinstance(item, Statistic):
            names = [each.name for each in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else vars(item)
            return ["record", _name(type(item)), {name: tagged(getattr(item, name)) for name in names}]
        for name, kind in _COLLECTIONS.items():
            if isinstance(item, kind):
                return [name, [tagged(each) for each in item]]  # type: ignore[attr-defined]
        raise TypeError(f"A {type(item).__name__} cannot be sent to another rank.")

    structure = json.dumps(tagged(value)).encode()
    return safetensors.numpy.save(arrays | {_STRUCTURE: np.frombuffer(structure, np.uint8)})


def decode(message: bytes, classes: Iterable[type] = ()) -> Any:
    """The value that was encoded. It may hold instances of `classes`, and of no other class."""
    arrays = safetensors.numpy.load(message)
    known = {_name(kind): kind for kind in classes}

    def find(name: str) -> Any:
        if name not in known:
            raise TypeError(f"A message names the class {name}, which this rank does not know.")
        return known[name]

    def built(item: Any) -> Any:
        match item:
            case ["array", name]:
                return arrays[name]
            case ["scalar", name]:
                return arrays[name][()]
            case ["tokens", name]:
                is_float = arrays[name].dtype.kind == "f"
                return (TokenArray.of_floats if is_float else TokenArray.of_integers)(arrays[name])
            case ["bytes", name]:
                return arrays[name].tobytes()
            case ["tensor", name, dtype]:
                return torch.from_numpy(arrays[name]).to(getattr(torch, dtype))
            case ["enum", name, member]:
                return find(name)[member]
            case ["dict", pairs]:
                return {built(key): built(each) for key, each in pairs}
            case ["record", name, values]:
                record = object.__new__(find(name))  # The sender has checked it, so no constructor runs.
                for field, each in values.items():
                    object.__setattr__(record, field, built(each))
                return record
            case [name, items]:
                return _COLLECTIONS[name](map(built, items))
        return item

    return built(json.loads(arrays[_STRUCTURE].tobytes()))


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
