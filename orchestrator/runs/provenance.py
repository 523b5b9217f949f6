"""What `run.json` records about the code and the data."""

import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from components.data.fingerprint import fingerprint
from components.errors import RunError
from components.statistics.contamination import CONTAMINATED_ABOVE, contamination_summary, ngram_decontaminate
from components.types import Task
from orchestrator.console import warn
from orchestrator.runs.folder import RunFolder

_PACKAGES = ("rlbaton", "torch", "transformers", "lightning", "peft", "math-verify", "numpy", "pillow", "vllm")


def code_versions() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return {"versions": versions, "git_commit": _git_commit(), "working_dir": str(Path.cwd())}


def record_data(
    folder: RunFolder, train: Sequence[Task], evaluated: Mapping[str, Sequence[Task]], *, templated: bool = False
) -> None:
    """Record which tasks the run uses. A run that has results cannot go on with others."""
    record = folder.record()
    current = fingerprint([*train, *(task for tasks in evaluated.values() for task in tasks)])
    if record.get("data_fingerprint") == current:
        return
    if not folder.has_results():
        folder.discard_first_evaluation()
    elif "data_fingerprint" in record:
        raise RunError(
            f"The data has changed since the run in {folder.path} began, so it cannot go on as the same run. "
            "Restore the data, or start a new run from this one's checkpoint with model.path."
        )
    used = {split: tasks for split, tasks in evaluated.items() if tasks}
    folder.update(
        data_fingerprint=current,
        eval_fingerprints={split: fingerprint(tasks) for split, tasks in used.items()},
        contamination=_contamination(train, used) if train and not templated else {},
    )


def _contamination(train: Sequence[Task], evaluated: Mapping[str, Sequence[Task]]) -> dict[str, dict[str, float]]:
    held_out = [_compared_text(task) for tasks in evaluated.values() for task in tasks]
    overlaps = iter(ngram_decontaminate([_compared_text(task) for task in train], held_out))
    found = {split: contamination_summary([next(overlaps) for _ in tasks]) for split, tasks in evaluated.items()}
    if (share := found.get("validation", {}).get("share", 0)) > CONTAMINATED_ABOVE:
        warn(f"{share:.0%} of the validation prompts share most of their words with a training prompt.")
    return found


def _compared_text(task: Task) -> str:
    """The same words about another image are another problem."""
    shown = "".join(picture.id for picture in task.images)
    return re.sub(r"\w+", rf"\g<0>{shown}", task.prompt_text) if shown else task.prompt_text


def _git_commit() -> str | None:
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return git.stdout.strip()
