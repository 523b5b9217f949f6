"""Values as they pass between a candidate and its tests. Plain data is copied, and so brings no `__eq__` of its own."""

import builtins
import datetime
import re
from collections import Counter, OrderedDict, deque, namedtuple
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any


def _by_name(*kinds: type) -> dict[str, Any]:
    return {kind.__name__: kind for kind in kinds}


_COLLECTIONS = _by_name(list, tuple, set, frozenset, deque)
_MAPPINGS = _by_name(Counter, OrderedDict, dict)
_WRITTEN = _by_name(complex, Decimal, Fraction)
_TIMES = _by_name(datetime.datetime, datetime.date, datetime.time)
_TYPES = _by_name(bool, int, float, str, bytes, bytearray, range, object, type(None))
_TYPES |= _COLLECTIONS | _MAPPINGS | _WRITTEN | _TIMES


def encode(value: Any, refer: Callable[[Any], Any]) -> Any:
    """The value as JSON can hold it. `refer` describes an object that is not data."""
    kind: type = type(value)
    if kind.__module__ == "numpy" and hasattr(value, "tolist"):
        items = encode(value.tolist(), refer)
        return ["array", [items, str(value.dtype)]] if kind.__name__ == "ndarray" else items
    if value is None or isinstance(value, bool | float | str):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 64 else ["int", hex(value)]
    if isinstance(value, bytes | bytearray):
        return ["bytes" if isinstance(value, bytes) else "bytearray", value.hex()]
    if isinstance(value, re.Match):  # Tests ask only whether there is one.
        return True
    if isinstance(value, range):
        return ["range", [value.start, value.stop, value.step]]
    if isinstance(value, slice):
        return ["slice", [value.start, value.stop, value.step]]
    if isinstance(value, datetime.timedelta):
        return ["timedelta", [value.days, value.seconds, value.microseconds]]
    if isinstance(value, type) and _TYPES.get(name := value.__name__) is value:
        return ["type", name]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return ["namedtuple", [kind.__name__, value._fields, encode(list(value), refer)]]
    for name, known in (*_COLLECTIONS.items(), *_MAPPINGS.items(), *_WRITTEN.items(), *_TIMES.items()):
        if not isinstance(value, known):
            continue
        if name in _COLLECTIONS:
            return [name, [encode(item, refer) for item in value]]
        if name in _MAPPINGS:
            return [name, [[encode(key, refer), encode(item, refer)] for key, item in value.items()]]
        return [name, str(value)]
    return ["object", refer(value)]


def decode(data: Any, find: Callable[[Any], Any]) -> Any:
    """The value that `encode` wrote. `find` gives what stands for an object that is not data."""
    if not isinstance(data, list):
        return data
    name, content = data
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](decode(item, find) for item in content)
    if name in _MAPPINGS:
        return _MAPPINGS[name]({decode(key, find): decode(item, find) for key, item in content})
    if name in _WRITTEN:
        return _WRITTEN[name](content)
    if name in _TIMES:
        return _TIMES[name].fromisoformat(content)
    match name:
        case "int":
            return int(content, 16)
        case "bytes" | "bytearray":
            return getattr(builtins, name).fromhex(content)
        case "range" | "slice":
            return getattr(builtins, name)(*content)
        case "timedelta":
            return datetime.timedelta(*content)
        case "type":
            return _TYPES[content]
        case "namedtuple":
            return namedtuple(content[0], content[1], rename=True)(*decode(content[2], find))
        case "array":
            import numpy as np

            return np.array(decode(content[0], find), dtype=content[1])
    return find(content)
