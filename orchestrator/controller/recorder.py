"""Writing each step into the run folder's logs, and taking back what a resume is going to repeat."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from components.types import Group
from orchestrator.controller.state import CompletedStep
from orchestrator.runs.files import append_lines, append_text, drop_lines_from
from orchestrator.runs.folder import RunFolder


class Recorder:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._last_line = -1

    def rewind(self, step: int, *, keeps_its_line: bool) -> list[dict[str, Any]]:
        """Take back what was written after that step, and return the metrics up to it.

        Its own line is written again, with any evaluation that is still owed, unless the weights have moved on.
        """
        folder = self._folder
        lines = [line for line in folder.metrics() if line["step"] <= step]
        self._last_line = step if keeps_its_line else step - 1
        drop_lines_from(folder.metrics_file, self._last_line + 1)
        for log in filter(Path.exists, folder.episode_files):
            drop_lines_from(log, step + 1)
        for path in folder.path.glob("evals/*_[0-9]*"):
            if path.suffix in (".jsonl", ".pieces") and int(path.stem.rpartition("_")[2]) > step:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        return lines

    def write_episodes(self, completed: CompletedStep) -> None:
        append_text(self._folder.rollouts_file, completed.rollouts)
        append_lines(self._folder.history_file, _history_lines(completed.step, completed.groups))
        if completed.proposals:
            append_text(self._folder.tasks_file, completed.proposals)

    def write_metrics(self, completed: CompletedStep) -> None:
        """Write the step's line, unless it has one."""
        if completed.step > self._last_line:
            append_lines(self._folder.metrics_file, [{"step": completed.step} | completed.metrics])
            self._last_line = completed.step


def _history_lines(step: int, groups: Sequence[Group]) -> list[dict[str, Any]]:
    """A line for each task that was tried without help."""
    lines: dict[str, dict[str, Any]] = {}
    for group in groups:
        if attempts := group.attempts:
            about = {"step": step, "task_id": group.task.id, "category": group.task.category}
            line = lines.setdefault(group.task.id, about | {"attempts": 0, "correct": 0})
            line |= {"attempts": line["attempts"] + len(attempts), "correct": line["correct"] + sum(attempts)}
    return list(lines.values())
