"""Checks a `model.path` from the command line, and takes over the prompt settings of a model that Baton trained."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from components.errors import ConfigError
from components.models.run_settings import KEY, RunSettings
from orchestrator.runs.folder import RunFolder

PROMPT_KEYS = ("system_prompt", "chat_template", "template_args")


def follow_model_path(model: dict[str, Any], typed: Sequence[str]) -> None:
    """Refuse a folder that is not there. A model that Baton trained is prompted as it was, unless `typed` says not."""
    path = str(model["path"])
    if (path.startswith((".", "/", "~")) or path.count("/") > 1) and not Path(path).is_dir():
        raise ConfigError(f"model.path={path} is not a folder, and a hub id looks like owner/name.")
    trained = RunFolder.around(Path(path))
    if before := trained.config()["model"] if trained else _prompt_settings_of_export(Path(path)):
        model |= {name: before[name] for name in PROMPT_KEYS if not any(f"model.{name}" in key for key in typed)}


def _prompt_settings_of_export(folder: Path) -> dict[str, Any] | None:
    """Reads the prompt settings from the tokenizer's config of a model that was exported or copied out of its run."""
    try:
        settings = RunSettings(**json.loads((folder / "tokenizer_config.json").read_bytes())[KEY])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    chat_template = "auto" if settings.uses_template else "none"
    return dict(zip(PROMPT_KEYS, (settings.system_prompt, chat_template, settings.template_args), strict=True))
