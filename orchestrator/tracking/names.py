"""Converts names and values into forms that MLflow accepts, and names each run."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

_LONGEST_KEY = 250
_LONGEST_VALUE = 5000
_LONGEST_RUN_NAME = 120
_LEADING_CHOICES = ("algo", "reward", "model")
_HOUSEKEEPING = re.compile(r"(run_dir|sweep|hydra|tracking|checkpoint|log|logger|user_keys|guard|eval\.every)\b")


def acceptable(name: str) -> str:
    """Returns `name` if MLflow accepts it, and otherwise a sanitised name with a digest that keeps it unique."""
    parts = re.sub(r"[^\w./ :-]", "_", name).split("/")
    sanitised = "/".join(re.sub(r"^\.+$|^\.\.|^$", "_", part) for part in parts)
    if sanitised == name and len(name) <= _LONGEST_KEY:
        return name
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{sanitised[: _LONGEST_KEY - 9]}-{digest}"


def as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    # Databases refuse lone surrogates, and PostgreSQL refuses NUL.
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")[:_LONGEST_VALUE]


def distinguishing_settings(record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's swept settings, or else the overrides that can affect its result."""
    if record.get("swept"):
        return {key.lstrip("+~"): value for key, value in record["swept"].items()}
    return {
        key.lstrip("+~"): value for key, value in typed(record).items() if not _HOUSEKEEPING.match(key.lstrip("+~"))
    }


def typed(record: Mapping[str, Any]) -> dict[str, str]:
    return {key: value for key, _, value in (override.partition("=") for override in record.get("overrides", []))}


def run_name(record: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """Returns a name such as `grpo math tiny seed=1`, or in a study `trial 3 algo=dapo lr=3.2e-06`."""
    if "trial" in record:
        words = [f"{'final' if record.get('phase') == 'final' else 'trial'} {record['trial']}"]
    elif record.get("swept"):
        words = []
    else:
        choices = dict(record.get("choices", {}))
        if record.get("kind") == "eval":
            choices["algo"] = "eval"  # An evaluation uses no algorithm.
        words = [as_text(choices[group]) for group in _LEADING_CHOICES if choices.get(group)]
        settings = {key: value for key, value in settings.items() if key not in _LEADING_CHOICES}
    words += [f"{key.removeprefix('optim.')}={_brief(value)}" for key, value in settings.items()]
    return as_text(" ".join(words))[:_LONGEST_RUN_NAME]


def _brief(value: Any) -> str:
    text = f"{value:.3g}" if isinstance(value, float) else " ".join(as_text(value).split())
    return text if len(text) <= 32 else f"…{text[-31:]}"  # Paths and hub ids differ at their ends.
