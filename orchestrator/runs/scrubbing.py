"""Removes the secrets that Baton 0.1.0 stored in a run's files, once the run is resumed without them."""

import os
from collections.abc import Collection
from pathlib import Path

from orchestrator.runs.files import write_atomically
from orchestrator.runs.secrets import REDACTED, is_distinctive

_TEXT = (".yaml", ".json", ".sh", ".txt", ".log", ".csv", ".html", ".tex", ".md")
_MODELS = ("checkpoints", "model", "start_model")


def scrub(root: Path, secrets: Collection[str]) -> None:
    """Redacts the secrets in the records, scripts, logs and reports below `root`."""
    distinctive = sorted(filter(is_distinctive, set(secrets) - {REDACTED}), key=len, reverse=True)
    if not distinctive:
        return
    for folder, subfolders, names in os.walk(root):
        if "run.json" in names:
            subfolders[:] = [name for name in subfolders if not name.startswith(_MODELS)]
        for file in (Path(folder, name) for name in names if name.endswith(_TEXT)):
            if file.is_symlink():  # The code snapshot links to the user's own files.
                continue
            text = before = file.read_text(encoding="utf-8", errors="backslashreplace")
            for secret in distinctive:
                text = text.replace(secret, REDACTED)
            if text != before:
                write_atomically(file, text)
