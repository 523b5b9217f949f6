"""Baton 0.1.0 stored secrets that were typed into a config. They are wiped once the work goes on without them."""

import os
from collections.abc import Collection
from pathlib import Path

from orchestrator.runs.files import write_atomically
from orchestrator.runs.secrets import REDACTED, is_distinctive

_TEXT = (".yaml", ".json", ".sh", ".txt", ".log", ".csv", ".html", ".tex", ".md")
_MODELS = ("checkpoints", "model", "start_model")


def scrub(root: Path, secrets: Collection[str]) -> None:
    """Replace the secrets in the records, scripts, logs and reports below `root`."""
    telling = sorted(filter(is_distinctive, set(secrets) - {REDACTED}), key=len, reverse=True)
    if not telling:
        return
    for folder, subfolders, names in os.walk(root):
        if "run.json" in names:
            subfolders[:] = [name for name in subfolders if not name.startswith(_MODELS)]
        for file in (Path(folder, name) for name in names if name.endswith(_TEXT)):
            if file.is_symlink():  # The code snapshot links to the user's own files.
                continue
            text = before = file.read_text(encoding="utf-8", errors="backslashreplace")
            for secret in telling:
                text = text.replace(secret, REDACTED)
            if text != before:
                write_atomically(file, text)
