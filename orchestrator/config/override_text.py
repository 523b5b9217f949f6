"""Writes Python values as the text of Hydra overrides."""

import re
from collections.abc import Mapping
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

_PLAIN = re.compile(r"(?!(null|true|false|nan|inf)$)[a-z][\w./-]*", re.IGNORECASE | re.ASCII)


def override_text(value: Any) -> str:
    """Returns the text that Hydra parses back into this value."""
    if isinstance(value, str):
        return value if _PLAIN.fullmatch(value) else QuotedString(value, Quote.single).with_quotes()
    if isinstance(value, list):
        return f"[{','.join(map(override_text, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{override_text(item)}" for name, item in value.items()) + "}"
    return "null" if value is None else str(value).lower()


def as_overrides(values: Mapping[str, Any]) -> list[str]:
    return [f"{key}={override_text(value)}" for key, value in values.items()]
