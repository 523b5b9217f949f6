"""Checks a `model.path` from the command line, and takes over the prompt settings of a model that Baton trained."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from components.errors import ConfigError
from components.models.run_settings import KEY, RunSettings
from orchestrator.runs.folder import RunFolder

PROMPT_KEYS = ("system_prompt", "chat_template", "template_args", "prompt_format")


def follow_model_path(config: dict[str, Any], typed: Sequence[str]) -> None:
    """Refuse a folder that is not there. A model that Baton trained is prompted as it was, unless `typed` says not."""
    model, path = config["model"], str(config["model"]["path"])
    if (path.startswith((".", "/", "~")) or path.count("/") > 1) and not Path(path).is_dir():
        raise ConfigError(f"model.path={path} is not a folder, and a hub id looks like owner/name.")
    trained = RunFolder.around(Path(path))
    if before := trained.config() if trained else _prompt_settings_of_export(Path(path)):
        kept = {name for name in PROMPT_KEYS if not any(f"model.{name}" in key for key in typed)}
        if not kept >= {"chat_template", "prompt_format"}:  # Each takes the other's place.
            kept -= {"chat_template", "prompt_format"}
        model |= {name: before["model"].get(name) for name in kept}
        if "sampling.stop" not in typed and (stop := before["sampling"].get("stop")):
            config["sampling"]["stop"] = stop


def _prompt_settings_of_export(folder: Path) -> dict[str, Any] | None:
    """Reads the prompt settings from the tokenizer's config of a model that was exported or copied out of its run."""
    try:
        settings = RunSettings(**json.loads((folder / "tokenizer_config.json").read_bytes())[KEY])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    chat_template = "auto" if settings.uses_template else "none"
    values = settings.system_prompt, chat_template, settings.template_args, None  # Its template is the format.
    return {"model": dict(zip(PROMPT_KEYS, values, strict=True)), "sampling": {"stop": settings.stop_strings}}
