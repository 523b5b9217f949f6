"""One limit on lists and objects inside each other, so that no code that walks a value runs out of stack."""

import json
from typing import Any

MOST_NESTING = 64
TOO_DEEP = f"it is nested more than {MOST_NESTING} levels deep"
_CONTAINERS = (dict, list, tuple)


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_NESTING + 1):
        if not (containers := [each for each in level if isinstance(each, _CONTAINERS)]):
            return False
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return True


def load_json(text: str | bytes, **options: Any) -> Any:
    """As `json.loads`, with a `ValueError` past the limit."""
    try:
        value = json.loads(text, **options)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if is_too_deep(value):
        raise ValueError(TOO_DEEP)
    return value
