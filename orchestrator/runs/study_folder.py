"""The folder of a grid, a study or a recipe, and the files that control its driver."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.runs.folder import Status
from orchestrator.runs.formats import STUDY, read_record, update_record
from orchestrator.runs.locks import is_locked, locked


@dataclass(frozen=True)
class DriverFiles:
    """The lock, the cancel request and the job name of the driver of a sweep or of a single SLURM run."""

    root: Path

    def locked(self, wait: float = 2.0) -> AbstractContextManager[None]:
        """Holds the lock that lets only one driver at a time work in the folder."""
        refusal = f"Another process is driving {self.root}. Watch it with `status`, or end it with `cancel`."
        return locked(self.root / ".driver.lock", wait, refusal)

    def is_locked(self) -> bool:
        return is_locked(self.root / ".driver.lock")

    @property
    def cancel_file(self) -> Path:
        """While this file exists, a running driver stops and a queued one does not start."""
        return self.root / ".driver.cancel"

    @property
    def job_file(self) -> Path:
        return self.root / ".driver.job"

    def job_name(self) -> str | None:
        """Returns the name of the latest SLURM job of a detached driver, if there was one."""
        return self.job_file.read_text() if self.job_file.exists() else None


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    def exists(self) -> bool:
        return (self.path / STUDY).is_file()

    def record(self) -> dict[str, Any]:
        return read_record(self.path / STUDY)

    def update(self, **fields: Any) -> None:
        """Sets fields of `study.json`. The caller must hold the driver's lock."""
        update_record(self.path / STUDY, fields)

    def set_status(self, status: Status, reason: str = "") -> None:
        self.update(status=status.value, reason=reason)

    def status(self) -> tuple[Status, str]:
        """Returns the status and its reason. A running study whose lock is free has lost its driver."""
        is_driven, record = DriverFiles(self.path).is_locked(), self.record()
        if record["status"] == Status.RUNNING and not is_driven:
            return Status.STOPPED, "its driver was killed"
        return Status(record["status"]), record.get("reason", "")
