"""Keeps rows and models that were passed from memory under `inputs/` in the run's folder.

From there on they are files like any others, which every rank, a SLURM job and a later `resume` can read.
"""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from components.errors import RunError
from orchestrator.runs.checkpoints import appearing_whole, remove_whole
from orchestrator.runs.contents import digest
from orchestrator.runs.folder import INPUTS, RunFolder
from orchestrator.runs.formats import REQUEST


class StoredInputs:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.added: list[Path] = []

    def store(self, kind: str, write: Callable[[Path], None]) -> Path:
        """Returns a folder with what `write` writes. It is named by its content, so it never replaces other content."""
        unnamed = self._root / INPUTS / f"new-{uuid.uuid4().hex}"
        try:
            with appearing_whole(unnamed) as draft:
                write(draft)
            named = unnamed.with_name(f"{kind}-{digest(f'{kind}.path', str(unnamed))}")
            if not named.exists():
                self.added.append(unnamed.rename(named))
            return named
        finally:
            shutil.rmtree(unnamed, ignore_errors=True)


@contextmanager
def storing_inputs(root: Path, *, is_new: bool) -> Iterator[StoredInputs]:
    """Afterwards removes what a refused call has added, and also `root` if that `is_new` and has stayed empty."""
    inputs = StoredInputs(root)
    try:
        yield inputs
    finally:
        with suppress(OSError, RunError):
            configs = [str(run.config_as_stored()) for run in RunFolder.find(root)] if inputs.added else []
            configs += [file.read_text(encoding="utf-8") for file in root.glob(REQUEST)]
            for folder in inputs.added:
                if not any(folder.name in config for config in configs):
                    remove_whole(folder)
        with suppress(OSError):  # It is not empty, or not there.
            (root / INPUTS).rmdir()
        if is_new:
            with suppress(OSError):
                root.rmdir()
