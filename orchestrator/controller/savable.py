"""What a component's state may hold: all that can be loaded without running code from the file."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from components.errors import RunError
from components.types import TokenArray

SAVABLE = "A state_dict may hold numbers, text, lists, tuples, sets, dicts, tensors, and NumPy scalars and arrays."

_NUMPY_BUILDERS: list[Any] = [np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0], np.ndarray, np.dtype]
_NUMPY_TYPES = {type(np.dtype(code)) for code in np.typecodes["All"] if code != "O"}
torch.serialization.add_safe_globals([TokenArray, *_NUMPY_BUILDERS, *_NUMPY_TYPES])


def load_safely(file: Path | io.BytesIO) -> Any:
    return torch.load(file, map_location="cpu", weights_only=True)


def require_savable(states: Mapping[str, Any]) -> None:
    """`states` holds each component's `state_dict` by its name. The error names the value that is at fault."""
    for name, value in states.items():
        if _survives(value):
            continue
        place = ""
        while part := next(((key, item) for key, item in _parts(value) if not _survives(item)), None):
            place, value = f"{place}[{part[0]!r}]", part[1]
        raise RunError(
            f"The state of {name} cannot be saved: state_dict(){place} is a {type(value).__name__}, "
            f"which is not safe to load. {SAVABLE}"
        )


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def _survives(value: Any) -> bool:
    file = io.BytesIO()
    try:
        torch.save(value, file)
        file.seek(0)
        load_safely(file)
    except (pickle.PickleError, TypeError, AttributeError):
        return False
    return True
