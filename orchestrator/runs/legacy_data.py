"""Loads the data of a run from Baton 0.1.0 as that version did, so that the run resumes with the same tasks."""

from collections.abc import Mapping
from typing import Any

from components.data.fingerprint import is_first_version

# 0.1.0 read text that is not Unicode as Windows-1252, took every cell literally, and added nothing to a prompt.
_GUESSED_ENCODING = "cp1252"
_TABLES = ("components.data.file.File", "components.data.hub.Hub")
_TABLE_KEYS = {"literal": True, "input_column": "none", "instruction": None}
_TARGETS_WITH_ENCODING = (
    "components.data.file.File",
    "components.data.generated.segments.Segments",
    "components.tools.search.Search",
)


def with_legacy_data_options(config: Mapping[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the config for loading a stored run's data, which differs only for a run from Baton 0.1.0."""
    stored = record.get("data_fingerprint")
    return _with_legacy_options(config) if stored and is_first_version(stored) else dict(config)


def _with_legacy_options(node: Mapping[str, Any]) -> dict[str, Any]:
    changed = {key: _with_legacy_options(value) if isinstance(value, Mapping) else value for key, value in node.items()}
    if node.get("_target_") in _TABLES:
        changed |= _TABLE_KEYS
    if node.get("_target_") in _TARGETS_WITH_ENCODING and not node.get("encoding"):
        changed["encoding"] = _GUESSED_ENCODING
    return changed
