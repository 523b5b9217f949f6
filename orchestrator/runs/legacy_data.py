"""A run goes on with the tasks that it began with, though the readers have learnt more since 0.1.0."""

from collections.abc import Mapping
from typing import Any

from components.data.fingerprint import is_first_version

# 0.1.0 read text that is not Unicode as Windows-1252, took every cell as it stood, and added nothing to a prompt.
_GUESSED_ENCODING = "cp1252"
_TABLES = ("components.data.file.File", "components.data.hub.Hub")
_TABLE_KEYS = {"literal": True, "input_column": "none", "instruction": None}
_DECODING = (
    "components.data.file.File",
    "components.data.generated.segments.Segments",
    "components.tools.search.Search",
)


def with_legacy_data_options(config: Mapping[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """The config with which to load a stored run's data. It differs only for a run that 0.1.0 began."""
    stored = record.get("data_fingerprint")
    return _as_in_first_release(config) if stored and is_first_version(stored) else dict(config)


def _as_in_first_release(node: Mapping[str, Any]) -> dict[str, Any]:
    changed = {key: _as_in_first_release(value) if isinstance(value, Mapping) else value for key, value in node.items()}
    if node.get("_target_") in _TABLES:
        changed |= _TABLE_KEYS
    if node.get("_target_") in _DECODING and not node.get("encoding"):
        changed["encoding"] = _GUESSED_ENCODING
    return changed
