"""Values as bytes, for other ranks and for files: their arrays as they are, and the structure around them in JSON.

Nothing is pickled, so reading runs no code. Of classes, the reader builds only those that it names.
"""

import dataclasses
import functools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from components.types import TokenArray
from components.types.needs import HiddenStatistic, Statistic

_STRUCTURE = "structure"
_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_JSON_TYPES = frozenset({type(None), bool, int, float, str})
_ALIGNMENT = 8
"""In a message, each array begins at a multiple of so many bytes."""


def encode(value: Any) -> bytes:
    """The value as the content of a safetensors file.

    It may hold numbers, text, bytes, containers, arrays, tensors, enums, dataclasses and statistics.
    """
    arrays: list[np.ndarray] = []
    structure = json.dumps(_tagged(value, arrays)).encode()
    named = {str(index): array for index, array in enumerate(arrays)}
    return safetensors.numpy.save(named | {_STRUCTURE: np.frombuffer(structure, np.uint8)})


def decode(content: bytes, classes: Iterable[type] = ()) -> Any:
    """The value that `encode` was given. It may hold instances of `classes`, and of no other class."""
    named = safetensors.numpy.load(content)
    structure = json.loads(named.pop(_STRUCTURE).tobytes())
    return _built(structure, [named[str(index)] for index in range(len(named))], by_name(classes).get)


def to_message(value: Any) -> np.ndarray:
    """Like `encode`, for sending: the JSON, and then the arrays. It copies them once, where a file takes three copies.

    The first 8 bytes hold the length of the JSON.
    """
    arrays: list[np.ndarray] = []
    structure = _tagged(value, arrays)
    header = json.dumps([structure, [(array.dtype.str, array.shape) for array in arrays]]).encode()
    pieces: list[Any] = [len(header).to_bytes(8, "little"), header, bytes(-len(header) % _ALIGNMENT)]
    for array in arrays:
        pieces += array.data, bytes(-array.nbytes % _ALIGNMENT)
    return np.frombuffer(bytearray().join(pieces), np.uint8)


def from_message(message: np.ndarray, find_class: Callable[[str], type | None]) -> Any:
    """The value that `to_message` was given. Its NumPy arrays are views of the message."""
    end = 8 + int.from_bytes(message.data[:8], "little")
    structure, layouts = json.loads(str(message.data[8:end], "ascii"))
    arrays = []
    for dtype, shape in layouts:
        start = end + -end % _ALIGNMENT
        arrays.append(np.frombuffer(message, dtype, math.prod(shape), start).reshape(shape))
        end = start + arrays[-1].nbytes
    return _built(structure, arrays, find_class)


def by_name(classes: Iterable[type]) -> dict[str, type]:
    """The classes under the names that messages have for them."""
    return {_name(kind): kind for kind in classes}


def _tagged(item: Any, arrays: list[np.ndarray]) -> Any:
    """The item as JSON, in which a list begins with a tag that says what it stands for. Its arrays go into `arrays`."""
    kind: type = type(item)
    if kind in _JSON_TYPES:
        return item
    match tag := _tag(kind):
        case "record":
            return [tag, _name(kind), {name: _tagged(getattr(item, name), arrays) for name in _fields(kind)}]
        case "array" | "scalar":
            return [tag, _stored(np.asarray(item), arrays)]
        case "tokens":
            return [tag, _stored(np.frombuffer(item, item.typecode), arrays), item.typecode]
        case "enum":
            return [tag, _name(kind), item.name]
        case "dict":
            return [tag, [[_tagged(key, arrays), _tagged(each, arrays)] for key, each in item.items()]]
        case "statistic":
            return ["record", _name(kind), {name: _tagged(each, arrays) for name, each in vars(item).items()}]
        case "bytes":
            return [tag, _stored(np.frombuffer(item, np.uint8), arrays)]
        case "tensor":
            known_to_numpy = (item.float() if item.dtype == torch.bfloat16 else item).detach().cpu().numpy()
            return [tag, _stored(known_to_numpy, arrays), str(item.dtype).removeprefix("torch.")]
    return [tag, [_tagged(each, arrays) for each in item]]


def _stored(array: np.ndarray, arrays: list[np.ndarray]) -> int:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"An array of {array.dtype} cannot be sent to another rank.")
    arrays.append(array if array.flags.c_contiguous else array.copy())
    return len(arrays) - 1


def _built(item: Any, arrays: Sequence[np.ndarray], find_class: Callable[[str], type | None]) -> Any:
    """The reverse of `_tagged`."""
    if type(item) is not list:
        return item
    tag, content = item[0], item[1]
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag]([_built(each, arrays, find_class) for each in content])
    match tag:
        case "array":
            return arrays[content]
        case "tokens":
            return TokenArray(item[2]).followed_by(arrays[content])
        case "scalar":
            return arrays[content][()]
        case "bytes":
            return arrays[content].tobytes()
        case "tensor":
            return torch.from_numpy(arrays[content]).to(getattr(torch, item[2]), copy=True)
        case "dict":
            return {_built(key, arrays, find_class): _built(each, arrays, find_class) for key, each in content}
    kind: Any = find_class(content)
    if kind is None:
        raise TypeError(f"A message names the class {content}, which this rank does not know.")
    if tag == "enum":
        return kind[item[2]]
    record = object.__new__(kind)  # The sender has checked it, so no constructor runs.
    for field, each in item[2].items():
        object.__setattr__(record, field, _built(each, arrays, find_class))
    return record


@functools.cache
def _tag(kind: type) -> str:
    tags = {"array": np.ndarray, "scalar": np.generic, "tokens": TokenArray, "bytes": bytes, "tensor": torch.Tensor}
    for tag, base in (tags | {"enum": Enum, "dict": Mapping}).items():
        if issubclass(kind, base):
            return tag
    if dataclasses.is_dataclass(kind):
        return "record"
    if issubclass(kind, Statistic | HiddenStatistic):
        return "statistic"
    for tag, base in _COLLECTIONS.items():
        if issubclass(kind, base):
            return tag
    raise TypeError(f"A {kind.__name__} cannot be sent to another rank.")


@functools.cache
def _fields(kind: type) -> tuple[str, ...]:
    return tuple(each.name for each in dataclasses.fields(kind))


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
