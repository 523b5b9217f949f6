"""The run folder: the one record of a run, which everything else reads."""

import re
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from components.errors import RunError
from orchestrator.runs.files import read_json, read_lines, write_atomically, write_json, writing_to
from orchestrator.runs.formats import RUN, read_record, refuse_newer, update_record
from orchestrator.runs.locks import is_locked, locked
from orchestrator.runs.migrations import upgraded

OUTPUTS = Path("outputs")
"""Where runs land by default, below the working folder."""

INPUTS = "inputs"
"""The folder, in that of a run or a sweep, for the rows and the model that were passed from Python."""

SET_PREFIX = "set-"
"""The results of `eval.sets.NAME` are stored under the split `set-NAME`."""
_EVAL_FILE = re.compile(r"(?P<split>.+)_(?P<step>\d+)\.jsonl")


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    STOPPED = "stopped"
    FINISHED = "finished"
    FAILED = "failed"
    PRUNED = "pruned"
    CANCELLED = "cancelled"


ACTIVE = (Status.QUEUED, Status.RUNNING)
OVER = (Status.FINISHED, Status.PRUNED, Status.CANCELLED)
"""No driver starts such a run again by itself."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        folder = cls(path)
        if not folder.exists():
            problem = "has no run.json" if path.is_dir() else "is not a folder"
            raise RunError(f"{path} {problem}. Give a run's folder; `status` lists those under {OUTPUTS}/.")
        refuse_newer(path)
        return folder

    @classmethod
    def find(cls, root: Path) -> list["RunFolder"]:
        """The run at `root`, or all runs below it, in order of their paths."""
        if cls(root).exists():
            return [cls(root)]
        children = sorted(root.iterdir()) if root.is_dir() else []
        return [run for child in children if not child.name.startswith(".") for run in cls.find(child)]

    @classmethod
    def around(cls, model: Path) -> "RunFolder | None":
        """The run that a model's or a checkpoint's folder belongs to. One in a newer format is refused."""
        nearby = (model, *model.parents[:3]) if model.is_absolute() and model.is_dir() else ()
        for run in map(cls, nearby):
            refuse_newer(run.path)
            if run.exists():
                return None if model.is_relative_to(run.path / INPUTS) else run
        return None

    def exists(self) -> bool:
        return (self.path / RUN).is_file()

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def rollouts_file(self) -> Path:
        return self.path / "rollouts.jsonl"

    @property
    def history_file(self) -> Path:
        return self.path / "history.jsonl"

    @property
    def tasks_file(self) -> Path:
        """The tasks that were proposed during the run, and what became of each."""
        return self.path / "tasks.jsonl"

    @property
    def episode_files(self) -> tuple[Path, ...]:
        """The logs that get a step's lines as soon as it has been taken."""
        return self.rollouts_file, self.history_file, self.tasks_file

    @property
    def roles_dir(self) -> Path:
        """It has a Hugging Face folder for each trained one of `models`."""
        return self.path / "models"

    @property
    def profile_file(self) -> Path:
        return self.path / "profile.jsonl"

    @property
    def log_file(self) -> Path:
        return self.path / "log.txt"

    @property
    def stop_file(self) -> Path:
        return self.path / ".stop"

    def private_folder(self) -> Path:
        """Empty `.ranks/` for a new attempt. Only its owner can read where the ranks listen, or add an address."""
        folder = self.path / ".ranks"
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)  # It may have been copied.
        for file in folder.glob("attempt-*"):
            file.unlink()
        return folder

    @property
    def model_dir(self) -> Path:
        return self.path / "model"

    @property
    def loggers_dir(self) -> Path:
        return self.path / "loggers"

    @property
    def logger_notes_dir(self) -> Path:
        """For each logger, its id and what it has been sent."""
        return self.path / ".loggers"

    def eval_file(self, split: str, step: int) -> Path:
        return self.path / "evals" / f"{split}_{step:06d}.jsonl"

    def evals(self) -> list[tuple[str, int]]:
        """The split and step of each stored evaluation, in order, with those of `eval.sets` last."""
        names = (_EVAL_FILE.fullmatch(file.name) for file in self.path.glob("evals/*.jsonl"))
        found = [(name["split"], int(name["step"])) for name in names if name]
        return sorted(found, key=lambda each: (each[0].startswith(SET_PREFIX), each))

    def metrics(self) -> list[dict[str, Any]]:
        return list(read_lines(self.metrics_file))

    def require_last_metrics(self) -> None:
        """For a finished run, whose last line is its result. Only a copy that broke off can have torn that."""
        if self.metrics_file.exists() and (size := self.metrics_file.stat().st_size):
            with self.metrics_file.open("rb") as file:
                file.seek(size - 1)
                if file.read() != b"\n":
                    raise RunError(f"{self.metrics_file} has lost its end. Restore it from a copy.")

    def has_results(self) -> bool:
        """False while nothing would be lost by starting again: a run that failed to start may be corrected."""
        if self.exists() and self.record().get("kind") == "eval":
            return any(self.path.glob("evals/*"))
        return any(line["step"] for line in read_lines(self.metrics_file)) or any(self.path.glob("checkpoints/step_*"))

    def discard_first_evaluation(self) -> None:
        """For a run without results that starts again with other settings or data."""
        self.metrics_file.unlink(missing_ok=True)
        shutil.rmtree(self.path / "evals", ignore_errors=True)
        for notes in self.logger_notes_dir.glob("*.json"):
            shutil.rmtree(self.loggers_dir / notes.stem, ignore_errors=True)
            notes.unlink()

    def config(self) -> dict[str, Any]:
        """The resolved config as plain data, brought up to date: a `${…}` in it is text."""
        return upgraded(self.config_as_stored())

    def config_as_stored(self) -> dict[str, Any]:
        file = self.path / "config.yaml"
        try:
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            return dict(yaml.load(file.read_text(encoding="utf-8"), loader))
        except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
            raise RunError(f"{file} cannot be read ({error}). Restore it from a copy.") from None

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def record(self) -> dict[str, Any]:
        """The content of `run.json`."""
        return read_record(self.path / RUN)

    def update(self, **fields: Any) -> None:
        """Set fields of `run.json`. The trainer, the mirror and a driver may each do so at any time."""
        with writing_to(self.path), FileLock(self.path / ".record.lock"):
            update_record(self.path / RUN, fields)

    def set_status(self, status: Status, reason: str = "") -> None:
        self.update(status=status.value, reason=reason)

    def status(self) -> tuple[Status, str]:
        """The status and its reason. A killed run could not record its end, so that is read from its free lock."""
        record = self.record()
        if record["status"] == Status.RUNNING and not record.get("job_name") and not self.is_held():
            record = self.record()  # It may have ended in between.
            if record["status"] == Status.RUNNING:
                return Status.STOPPED, "its process was killed"
        return Status(record["status"]), record.get("reason", "")

    def hold(self, wait: float = 2.0, name: str = ".lock") -> AbstractContextManager[None]:
        """Be the only process that trains in this folder."""
        refusal = f"Another process is training in {self.path}. Wait for it, `cancel` it, or choose another run_dir."
        return locked(self.path / name, wait, refusal)

    def is_held(self) -> bool:
        return is_locked(self.path / ".lock")

    def request_stop(self, status: Status, reason: str) -> None:
        """Ask every rank, on whatever machine, to save and end with this status."""
        write_json(self.stop_file, {"status": status.value, "reason": reason})

    def stop_request(self) -> tuple[Status, str] | None:
        try:
            request = read_json(self.stop_file)
        except OSError:
            return None
        return Status(request["status"]), request["reason"]

    def clear_stop_request(self) -> None:
        self.stop_file.unlink(missing_ok=True)
