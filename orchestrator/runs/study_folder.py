"""The folder of a grid, a study or a recipe, and the seat in it that one driver at a time may take."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.runs.folder import Status
from orchestrator.runs.formats import STUDY, read_record, update_record
from orchestrator.runs.locks import is_locked, locked


@dataclass(frozen=True)
class DriverFiles:
    """Of the driver of a grid, a study or one cluster run."""

    root: Path

    def locked(self, wait: float = 2.0) -> AbstractContextManager[None]:
        refusal = f"Another process is driving {self.root}. Watch it with `status`, or end it with `cancel`."
        return locked(self.root / ".driver.lock", wait, refusal)

    def is_locked(self) -> bool:
        return is_locked(self.root / ".driver.lock")

    @property
    def cancel_file(self) -> Path:
        """While it exists, no driver works here."""
        return self.root / ".driver.cancel"

    @property
    def job_file(self) -> Path:
        return self.root / ".driver.job"

    def job_name(self) -> str | None:
        """Of the last job that a driver was detached as."""
        return self.job_file.read_text() if self.job_file.exists() else None


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    def exists(self) -> bool:
        return (self.path / STUDY).is_file()

    def record(self) -> dict[str, Any]:
        return read_record(self.path / STUDY)

    def update(self, **fields: Any) -> None:
        """Only for whoever has taken the seat."""
        update_record(self.path / STUDY, fields)

    def set_status(self, status: Status, reason: str = "") -> None:
        self.update(status=status.value, reason=reason)

    def status(self) -> tuple[Status, str]:
        """A killed driver could not record its end, so that is read from its empty seat."""
        is_driven, record = DriverFiles(self.path).is_locked(), self.record()
        if record["status"] == Status.RUNNING and not is_driven:
            return Status.STOPPED, "its driver was killed"
        return Status(record["status"]), record.get("reason", "")
