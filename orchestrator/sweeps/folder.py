"""A grid's or a study's folder, and the seat in it that one driver at a time may take."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from components.errors import RunError
from orchestrator.runs.files import read_json, write_json
from orchestrator.runs.folder import FORMAT_VERSION, Status, now


@dataclass(frozen=True)
class Seat:
    """Of the driver of a grid, a study or one cluster run."""

    root: Path

    @contextmanager
    def taken(self, wait: float = 2.0) -> Iterator[None]:
        lock = FileLock(self.root / ".driver.lock")
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            raise RunError(
                f"Another process is driving {self.root}. Watch it with `status`, or end it with `cancel`."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def is_taken(self) -> bool:
        try:
            with self.taken(wait=0.1):
                return False
        except (RunError, OSError):  # In someone else's folder, the record is all that there is to go by.
            return True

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
        return (self.path / "study.json").is_file()

    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = read_json(self.path / "study.json")
        if record.get("format_version", 0) > FORMAT_VERSION:
            raise RunError(f"{self.path} was written by a newer Baton. Upgrade with `pip install -U` to open it.")
        return record

    def update(self, **fields: Any) -> None:
        """Only for whoever has taken the seat."""
        record = self.record() if self.exists() else {"format_version": FORMAT_VERSION, "created": now()}
        write_json(self.path / "study.json", record | fields | {"updated": now()})

    def set_status(self, status: Status, reason: str = "") -> None:
        self.update(status=status.value, reason=reason)

    def status(self) -> tuple[Status, str]:
        """A killed driver could not record its end, so that is read from its empty seat."""
        is_driven, record = Seat(self.path).is_taken(), self.record()
        if record["status"] == Status.RUNNING and not is_driven:
            return Status.STOPPED, "its driver was killed"
        return Status(record["status"]), record.get("reason", "")
