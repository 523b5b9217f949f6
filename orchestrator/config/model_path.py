"""What follows from a `model.path` on the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from components.errors import ConfigError
from orchestrator.runs.folder import RunFolder

PROMPT_KEYS = ("system_prompt", "chat_template", "template_args")


def follow_model_path(model: dict[str, Any], typed: Sequence[str]) -> None:
    """Refuse a folder that is not there. A model that Baton trained is prompted as it was, unless `typed` says not."""
    path = str(model["path"])
    if (path.startswith((".", "/", "~")) or path.count("/") > 1) and not Path(path).is_dir():
        raise ConfigError(f"model.path={path} is not a folder, and a hub id looks like owner/name.")
    if trained := RunFolder.around(Path(path)):
        before = trained.config()["model"]
        model |= {name: before[name] for name in PROMPT_KEYS if not any(f"model.{name}" in key for key in typed)}
