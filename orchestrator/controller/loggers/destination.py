"""One logger as a destination of metrics: how it is opened, and how to tell which points it has already.

A resume repeats the steps after the last checkpoint, and a kill loses what a logger had buffered. So wherever that is
possible, the logger's own files are read to see what is missing.
"""

import csv
import struct
import uuid
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.config.loggers import LoggerSpec
from orchestrator.config.targets import accepted_keys
from orchestrator.runs.files import read_json, write_json
from orchestrator.runs.folder import RunFolder

LastSteps = dict[str, int]
"""For each metric, the last step at which a logger has a value."""


class Destination:
    """Any Lightning logger. What it has been sent is noted in the run folder, since it cannot be asked."""

    def __init__(self, name: str, spec: LoggerSpec, folder: RunFolder) -> None:
        """This runs in the main thread. All other methods but `abandon` run in the logger's own thread."""
        self.name, self.spec, self.folder = name, spec, folder
        self.logger: Any = spec.live
        self.directory = folder.loggers_dir.absolute() / name
        self._notes_file = folder.logger_notes_dir / f"{name}.json"
        self.notes: dict[str, Any] = {}

    def open(self, config: dict[str, Any]) -> LastSteps:
        """Make the logger and send it the config. Returns what it has been sent in earlier attempts."""
        is_first_attempt = not self._notes_file.exists()
        self._load_notes()
        if self.logger is None:
            self.logger = self.spec.kind(**{**self.default_arguments(), **self.spec.arguments})
        last_steps = self.connect()
        if is_first_attempt:  # Any points are another run's, as when one logger object serves several.
            last_steps = {}
        self.send_config(config, last_steps)
        return last_steps

    def default_arguments(self) -> dict[str, Any]:
        return {"save_dir": str(self.directory)} if "save_dir" in accepted_keys(self.spec.kind) else {}

    def connect(self) -> LastSteps:
        return dict(self.notes["sent"])

    def send_config(self, config: dict[str, Any], last_steps: LastSteps) -> None:
        self.logger.log_hyperparams(config)

    def send(self, step: int, points: Mapping[str, float]) -> None:
        self.logger.log_metrics(dict(points), step)
        self.logger.save()
        self.note_sent(step, points)

    def flush(self) -> None:
        self.logger.save()

    def close(self, *, succeeded: bool) -> None:
        if self.logger is not None:
            self.logger.finalize("success" if succeeded else "failed")

    def abandon(self) -> None:
        """End any process that the logger has left, whether or not it could be closed."""

    def note_sent(self, step: int, points: Mapping[str, float]) -> None:
        self.notes["sent"] |= dict.fromkeys(points, step)
        write_json(self._notes_file, self.notes)

    def without_prefix(self, last_steps: LastSteps) -> LastSteps:
        """Lightning's loggers put their `prefix` argument and a hyphen before each name."""
        prefix = f"{self.logger._prefix}-" if self.logger._prefix else ""
        return {name.removeprefix(prefix): step for name, step in last_steps.items()}

    def _load_notes(self) -> None:
        kind = self.spec.kind.__qualname__
        self.notes = read_json(self._notes_file, "Delete it.") if self._notes_file.exists() else {}
        if self.notes.get("kind") != kind:
            self.notes = {"kind": kind, "sent": {}}
        # A folder keeps its inode when it is renamed. A copy gets another, and must not write to the original's run.
        if self.notes.get("inode") != (inode := self.folder.path.stat().st_ino):
            self.notes |= {"inode": inode, "id": uuid.uuid4().hex[:12]}
            self._notes_file.parent.mkdir(exist_ok=True)
            write_json(self._notes_file, self.notes)


class _Files(Destination):
    """A logger that writes to `save_dir/name/version`."""

    def default_arguments(self) -> dict[str, Any]:
        defaults = {"save_dir": str(self.directory), "name": "", "version": ""}
        if "save_dir" in self.spec.arguments:  # Other runs may write there too.
            defaults["version"] = f"{self.folder.path.absolute().name}-{self.notes['id']}"
        return {name: value for name, value in defaults.items() if name in accepted_keys(self.spec.kind)}

    def send(self, step: int, points: Mapping[str, float]) -> None:
        self.logger.log_metrics(dict(points), step)


class Csv(_Files):
    def __init__(self, name: str, spec: LoggerSpec, folder: RunFolder) -> None:
        super().__init__(name, spec, folder)
        warnings.filterwarnings("ignore", "Experiment logs directory .* exists")

    def connect(self) -> LastSteps:
        """A new `CSVLogger` deletes its file, which is then written again in full. A reused one keeps it."""
        file = Path(self.logger.experiment.metrics_file_path)
        if not file.exists():
            return {}
        rows = csv.DictReader(file.read_text().splitlines())
        return self.without_prefix({name: int(row["step"]) for row in rows for name, value in row.items() if value})


class TensorBoard(_Files):
    def __init__(self, name: str, spec: LoggerSpec, folder: RunFolder) -> None:
        super().__init__(name, spec, folder)
        import torch.utils.tensorboard  # noqa: F401  # Here, since imports in two threads at once can deadlock.

    def connect(self) -> LastSteps:
        last_steps: LastSteps = {}
        for file in Path(self.logger.log_dir).glob("events.out.tfevents.*"):
            for event in _events(file):
                for value in event.summary.value:
                    last_steps[value.tag] = max(event.step, last_steps.get(value.tag, 0))
        return self.without_prefix(last_steps)

    def send_config(self, config: dict[str, Any], last_steps: LastSteps) -> None:
        if not last_steps:  # TensorBoard reads only a run's first hyperparameters.
            super().send_config(config, last_steps)


def _events(file: Path) -> Iterator[Any]:
    """Yields the whole events of a TFRecord file. TensorBoard's own reader checks CRCs in Python, which is slow."""
    from tensorboard.compat.proto.event_pb2 import Event

    with file.open("rb") as stream:
        while len(header := stream.read(12)) == 12:  # The length in 8 bytes, and its CRC.
            (length,) = struct.unpack_from("<Q", header)
            if not length or len(data := stream.read(length + 4)) < length + 4:
                return
            yield Event.FromString(data[:length])
