"""From a composed config to a run that has ended."""

from pathlib import Path

from orchestrator.config.compose import Composed
from orchestrator.config.job import check
from orchestrator.console import console
from orchestrator.runs.closing import closing_summary
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.preparing import Kind, new_folder, prepare
from orchestrator.tracking import mirroring
from orchestrator.training.local import run_here


def launch(composed: Composed, kind: Kind = "train", path: Path | None = None) -> int:
    """Start or resume the run in `path`, or else in the config's `run_dir`. Returns the exit code."""
    job = check(composed.config)
    job.hardware.local_ranks()  # Hardware that is not there should leave no folder behind.
    folder = RunFolder((path or Path(job.run_dir or new_folder(*_name_words(composed, kind)))).absolute())
    if not prepare(folder, composed, kind):
        console().print(f"There is nothing left to do.{closing_summary(folder)}")
        return 0
    with mirroring(folder.path):
        code = run_here(folder, job.hardware)
        if summary := closing_summary(folder):
            console().print(summary)
    return code


def _name_words(composed: Composed, kind: Kind) -> list[str]:
    choices = composed.choices
    if kind == "eval":
        return ["eval", choices.get("data", "")]
    return [choices.get("algo", ""), choices.get("reward", "")]
