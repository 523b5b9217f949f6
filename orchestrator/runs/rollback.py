"""A resume that ends before it has added anything to the run is undone, so that a refusal changes nothing."""

from typing import Any

from orchestrator.runs.attempts import is_disk_at_fault
from orchestrator.runs.files import read_json, write_atomically, write_json
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.formats import RUN

BEFORE = ".before_resume.json"
_KEPT = ("config.yaml", RUN)


def remember(run: RunFolder) -> None:
    """For a run with results, just before its config and its status are changed for it to go on."""
    if not run.exists():
        return forget(run)
    files = {name: (run.path / name).read_text(encoding="utf-8") for name in _KEPT}
    return write_json(run.path / BEFORE, {"status": run.record()["status"], "results": _results(run), "files": files})


def forget(run: RunFolder) -> None:
    (run.path / BEFORE).unlink(missing_ok=True)


def undo_if_refused(run: RunFolder, *, only_finished: bool = False) -> None:
    """For a run that no process is working on. An unfinished run still shows a full disk, or its failure in a study."""
    if not (run.path / BEFORE).exists():
        return
    status, was_finished = run.record()["status"], read_json(run.path / BEFORE)["status"] == Status.FINISHED
    shows_failure = only_finished or is_disk_at_fault(run.record())
    is_refused = status == Status.FAILED and (was_finished or not shows_failure)
    if is_refused or (was_finished and status == Status.STOPPED):
        undo(run)
    forget(run)


def undo(run: RunFolder) -> None:
    """Put the config and the record back, unless an attempt has added to the run since."""
    if (run.path / BEFORE).exists() and (before := read_json(run.path / BEFORE))["results"] == _results(run):
        for name, text in before["files"].items():
            write_atomically(run.path / name, text)
    forget(run)


def _results(run: RunFolder) -> list[Any]:
    """Changes as soon as an attempt has begun its work."""
    written = run.metrics_file.stat() if run.metrics_file.exists() else None
    evaluated = sum(1 for _ in run.path.glob("evals/**/*"))
    return [written and [written.st_size, written.st_mtime_ns], evaluated, run.model_dir.exists()]
