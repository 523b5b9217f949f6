"""Keeps a copy of the starting model for a run that starts from another run's output."""

import shutil
from pathlib import Path

from orchestrator.runs.checkpoints import appearing_whole
from orchestrator.runs.files import link_weights
from orchestrator.runs.folder import RunFolder


def own_start_model(folder: RunFolder, model_path: str) -> str:
    """Returns the path to load the starting model from.

    A model inside another run is first copied into this one, because that run may replace it.
    """
    kept, source = folder.path / "start_model", Path(model_path)
    source = source / "model" if (source / "model").is_dir() else source
    if not folder.has_results() and RunFolder.around(source) and not RunFolder(source).exists():
        shutil.rmtree(kept, ignore_errors=True)
        with appearing_whole(kept) as draft:
            shutil.copytree(source, draft, dirs_exist_ok=True, copy_function=link_weights)
        return str(kept)
    return str(kept) if kept.exists() and folder.has_results() else model_path
