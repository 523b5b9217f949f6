"""Rolls back a resume that ended before it added any result, so that a refused command changes nothing."""

from typing import Any

from orchestrator.runs.attempts import is_disk_at_fault
from orchestrator.runs.files import read_json, write_atomically, write_json
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.formats import RUN

BEFORE = ".before_resume.json"
_KEPT = ("config.yaml", RUN)


def remember(run: RunFolder) -> None:
    """Saves the config and the record of a run, just before a resume changes them."""
    if not run.exists():
        return forget(run)
    files = {name: (run.path / name).read_text(encoding="utf-8") for name in _KEPT}
    return write_json(run.path / BEFORE, {"status": run.record()["status"], "results": _results(run), "files": files})


def forget(run: RunFolder) -> None:
    (run.path / BEFORE).unlink(missing_ok=True)


def undo_if_refused(run: RunFolder, *, only_finished: bool = False) -> None:
    """Rolls back a resume that failed. No process may be working on the run.

    An unfinished run keeps its failure if the disk was at fault or if `only_finished` is set, as it is in a study.
    """
    if not (run.path / BEFORE).exists():
        return
    status, was_finished = run.record()["status"], read_json(run.path / BEFORE)["status"] == Status.FINISHED
    shows_failure = only_finished or is_disk_at_fault(run.record())
    is_refused = status == Status.FAILED and (was_finished or not shows_failure)
    if is_refused or (was_finished and status == Status.STOPPED):
        undo(run)
    forget(run)


def undo(run: RunFolder) -> None:
    """Restores the config and the record, unless an attempt has added results since they were saved."""
    if (run.path / BEFORE).exists() and (before := read_json(run.path / BEFORE))["results"] == _results(run):
        for name, text in before["files"].items():
            write_atomically(run.path / name, text)
    forget(run)


def _results(run: RunFolder) -> list[Any]:
    """Returns a fingerprint of the run's results, which changes as soon as an attempt writes any."""
    written = run.metrics_file.stat() if run.metrics_file.exists() else None
    evaluated = sum(1 for _ in run.path.glob("evals/**/*"))
    return [written and [written.st_size, written.st_mtime_ns], evaluated, run.model_dir.exists()]
