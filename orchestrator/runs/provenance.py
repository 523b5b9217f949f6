"""Records in `run.json` which code and data a run used, and checks that they have not changed."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from components.data.base import Splits
from components.data.fingerprint import content_hash, data_fingerprint, fingerprint
from components.errors import RunError
from components.statistics.contamination import CONTAMINATED_ABOVE, contamination_summary, ngram_decontaminate
from components.types import Task
from orchestrator.console import warn
from orchestrator.keys import flatten
from orchestrator.runs.attempts import EDITED
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.contents import digest, is_path_key
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.moving import Move
from orchestrator.runs.own_code import changed_files, own_code, refuse_hidden, scoring_part
from orchestrator.runs.secrets import hide_in_urls

_PACKAGES = ("rlbaton", "torch", "transformers", "lightning", "peft", "math-verify", "numpy", "pillow", "vllm")
_SQLITE = "sqlite:///"


def code_versions() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return {"versions": versions, "git_commit": _git_commit()}


def named_store() -> str:
    """Returns `MLFLOW_TRACKING_URI` without its credentials, or an empty string for the project's own store."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if uri.startswith(_SQLITE):
        return f"{_SQLITE}{Path(uri.removeprefix(_SQLITE)).absolute()}"
    return hide_in_urls(uri.rstrip("/"))


def check_inputs(folder: RunFolder, config: Mapping[str, Any]) -> None:
    """Refuses code or an input file that was edited after the command checked it, as may happen in a long queue."""
    expected, code = folder.record().get("expected", {}), own_code(config, _code_dir(folder))
    edited, files = changed_files(expected.get("code", {}), code), expected.get("files", {})
    for key, value in flatten(config):
        if is_path_key(key) and str(value) in files and digest(key, value) not in (None, files[value]):
            edited.append(value)
    if edited:
        raise RunError(
            f"{', '.join(edited)} {EDITED}. Restore that and resume, or resume to see what else can be done."
        )
    refuse_hidden(code)


def record_code(folder: RunFolder, config: Mapping[str, Any]) -> None:
    """Records the user's code that this attempt runs, and the step at which it replaced an earlier version."""
    record, code_dir = folder.record(), _code_dir(folder)
    code, scoring = own_code(config, code_dir), content_hash(own_code(scoring_part(config), code_dir))
    step = max((each.last_step_begun for each in Checkpoints(folder).positions()), default=0)
    if "code" not in record or not (step or (record["kind"] == "eval" and folder.has_results())):
        folder.update(code=code, code_changes=[], scoring_code=[scoring])
    elif files := changed_files(record["code"], code):
        versions = list(record["scoring_code"])
        if versions[-1] != scoring:
            versions.append(scoring)
        changes = [*record["code_changes"], {"step": step, "files": files}]
        folder.update(code=code, code_changes=changes, scoring_code=versions)
        warn(f"After step {step}, this run uses the new {', '.join(files)}. That is recorded in its run.json.")


def _code_dir(folder: RunFolder) -> Path:
    """Returns the folder of the user's modules: the code snapshot in a SLURM job, and else the working folder."""
    snapshots = (Path(entry) for entry in sys.path if entry.endswith("/.code/project"))
    return next(snapshots, Path(folder.record()["working_dir"]))


def tasks_fingerprint(splits: Splits, like: str | None) -> str:
    """Returns a fingerprint of the tasks as loaded, before any filtering, so that it needs no tokenizer."""
    return content_hash([data_fingerprint(tasks, like) for tasks in (splits.train, splits.validation, splits.test)])


def record_tasks(folder: RunFolder, splits: Splits) -> None:
    """Records the data's fingerprint in a run without results, so that a resume can tell whether the data changed."""
    if not folder.has_results():
        folder.update(tasks_fingerprint=tasks_fingerprint(splits, like=folder.record().get("data_fingerprint")))


def was_trained_on(run: RunFolder, path: str | None) -> bool:
    """Returns whether the run's `data.path` was this file, even under another name."""
    record, config = run.record(), run.config()
    if (content := record.get("contents", {}).get("data.path")) and content == digest("data.path", path):
        return True
    return bool(Move.found(run.path, record, config).config(config)["data"].get("path") == path)


def data_has_changed(folder: RunFolder) -> RunError:
    return RunError(
        f"The data has changed since the run in {folder.path} began, so it cannot go on as the same run. "
        "Restore the data, or start a new run from this one's checkpoint with model.path."
    )


def record_data(
    folder: RunFolder, train: Sequence[Task], evaluated: Mapping[str, Sequence[Task]], *, templated: bool = False
) -> None:
    """Records which tasks the run uses, and refuses other tasks for a run that already has results."""
    record = folder.record()
    everything = [*train, *(task for tasks in evaluated.values() for task in tasks)]
    current = data_fingerprint(everything, like=record.get("data_fingerprint"))
    if record.get("data_fingerprint") == current and "eval_fingerprints" in record:
        return
    if not folder.has_results():
        folder.discard_first_evaluation()
    elif record.get("data_fingerprint") not in (None, current):
        raise data_has_changed(folder)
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
    """Returns the text for the contamination check. The same words about another image count as different."""
    shown = "".join(picture.id for picture in task.images)
    text = task.prompt_text.replace(task.instruction, "")  # A sentence that all prompts share is no overlap.
    return re.sub(r"\w+", rf"\g<0>{shown}", text) if shown else text


def _git_commit() -> str | None:
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return git.stdout.strip()
