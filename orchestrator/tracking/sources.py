"""Finds the folders to mirror, and tells whether they have changed. This is quick, and does not import MLflow."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import yaml

from orchestrator.runs.files import append_lines, read_lines
from orchestrator.runs.folder import OUTPUTS, RunFolder, Status
from orchestrator.runs.formats import refuse_newer
from orchestrator.runs.moving import has_stayed
from orchestrator.runs.provenance import named_store
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.tracking.progress import Progress
from orchestrator.tracking.stores import OWN_FILE, Store

ATTACHMENTS = ("compare/report.html", "best.yaml", "trials.csv")
"""The files that are uploaded as artifacts from any folder that has them."""

_OTHER_FOLDERS_FILE = OUTPUTS / ".mlflow-folders.jsonl"
_TRACKING_BLOCK = re.compile(r"^tracking:.*\n(?:[ \t].*\n)*", re.MULTILINE)


@dataclass
class Run:
    """A run's folder. Its properties are cached for the length of one pass."""

    path: Path
    study: "Study | None" = None

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    @cached_property
    def tracking(self) -> dict[str, Any]:
        """The `tracking` block of the config. Parsing whole configs would take seconds for a thousand runs."""
        block = _TRACKING_BLOCK.search((self.path / "config.yaml").read_text(encoding="utf-8"))
        return (_parse(block[0]) if block else self.folder.config()).get("tracking") or {}

    def is_tracked(self) -> bool:
        """Returns whether tracking is enabled, and False for a folder that is still being created."""
        return (self.path / "config.yaml").exists() and self.tracking.get("enabled", True)

    def store(self) -> Store:
        """Returns the store that the config names, or else the one that the run started with."""
        if configured := self.tracking.get("uri"):
            return Store.of_project(self._project(), configured)
        return Store.remembered(uri) if (uri := self.began_with()) else Store.of_project(self._project())

    def began_with(self) -> str:
        """Returns the URI of the store that the run started with, which is empty for the project's own store.

        Baton 0.1.0 did not record it, so for its runs this is the store that they were last mirrored to.
        """
        record = self._cached_record
        if "tracking_store" in record:
            return str(record["tracking_store"])
        if not (mirrored := Progress.load(self.path).store):
            return "" if "working_dir" in record else named_store()
        if not mirrored.startswith("/"):
            return mirrored
        file = Path(mirrored.rpartition(" ")[0])
        return "" if file.match(str(OWN_FILE)) else f"sqlite:///{file}"

    @cached_property
    def _cached_record(self) -> dict[str, Any]:
        """A cached `run.json`, for the fields that do not change during a pass."""
        return self.folder.record()

    def _project(self) -> Path:
        """Returns the run's project: where it was started, or after a move the project whose `outputs/` is nearest."""
        record = self._cached_record
        if "working_dir" not in record:
            return Path.cwd()
        old = Path(record["working_dir"])
        nearby = [] if has_stayed(self.path, record) else self.path.absolute().parents
        found = (each for each in nearby if self.path.is_relative_to(each / OUTPUTS) or (each / OWN_FILE).exists())
        return next(found, old if old.is_dir() else Path.cwd())

    def experiment(self) -> str:
        return str(self.tracking.get("experiment") or "baton")

    def status(self) -> tuple[Status, str]:
        record = self.folder.record()
        if record.get("status") == Status.RUNNING:
            return self.folder.status()
        return Status(record.get("status", Status.QUEUED)), record.get("reason", "")

    def stamp(self) -> str:
        record = self.folder.record() | {"updated": None, "mlflow_run_id": None}  # The mirror itself changes these.
        status = self.status() if record.get("status") == Status.RUNNING else None
        parent = self.study.run_id if self.study else None
        return _stamp(self.path, ["config.yaml", "metrics.jsonl", "rollouts.jsonl"], [record, status, parent])

    def is_mirrored(self) -> bool:
        return not self.is_tracked() or _is_current(self)


@dataclass
class Study:
    """A grid's or a study's folder. It goes to the store and the experiment of its runs."""

    path: Path
    runs: list[Run] = field(default_factory=list, repr=False, compare=False)

    @cached_property
    def run_id(self) -> str:
        """The study's MLflow run, which its runs name as their parent. It raises for a study in a newer format."""
        refuse_newer(self.path)
        return Progress.load(self.path).run_id

    def record(self) -> dict[str, Any]:
        return StudyFolder(self.path).record()

    def first_run(self) -> Run | None:
        return next((run for run in self.runs if run.is_tracked()), None)

    def store(self) -> Store:
        return (self.first_run() or self.runs[0]).store()

    def experiment(self) -> str:
        return (self.first_run() or self.runs[0]).experiment()

    def status(self) -> tuple[Status, str]:
        return StudyFolder(self.path).status()

    def stamp(self) -> str:
        return _stamp(self.path, ["study.json"], [self.status()])

    def is_mirrored(self) -> bool:
        return self.first_run() is None or _is_current(self)


Source = Run | Study


def find_sources(roots: Sequence[Path]) -> list[Source]:
    """Returns the runs at or below `roots`, each after its grid or study, even if that lies above the root."""
    sources: dict[Path, Source] = {}

    @cache
    def study_at(path: Path) -> Study | None:
        if (path / "study.json").is_file():
            return Study(path)
        return None if path == path.parent else study_at(path.parent)

    for root in roots:
        for path in _run_paths(root.resolve()):
            if path not in sources:
                run = Run(path, study_at(path.parent))
                if run.study:
                    run.study.runs.append(run)
                    sources.setdefault(run.study.path, run.study)
                sources[path] = run
    return list(sources.values())


def is_behind(roots: Sequence[Path]) -> bool:
    try:
        return not all(source.is_mirrored() for source in find_sources(roots))
    except Exception:
        return True  # The pass names the folder that is at fault, and mirrors the others.


def is_untracked(root: Path) -> bool:
    try:
        return not Run(root).tracking.get("enabled", True)
    except Exception:
        return False


def was_interrupted(root: Path) -> bool:
    """Returns whether the run or study at `root` was told to stop, so that the user is waiting for it to exit."""
    try:
        status, _ = (Study(root) if (root / "study.json").exists() else Run(root)).status()
    except Exception:
        return False
    return status in (Status.STOPPED, Status.CANCELLED, Status.QUEUED)


def remember(source: Source) -> None:
    """Records a folder outside `outputs/`, so that `project_roots` finds it later."""
    if source.store() not in (Store.choose(), Store.of_project(Path.cwd())) or source.path.is_relative_to(
        OUTPUTS.resolve()
    ):
        return
    if not any(source.path.is_relative_to(root) for root in project_roots()):
        OUTPUTS.mkdir(exist_ok=True)
        append_lines(_OTHER_FOLDERS_FILE, [{"path": str(source.path)}])


def project_roots() -> list[Path]:
    """Returns `outputs/`, and the other folders that have been mirrored from this working folder."""
    return [OUTPUTS, *(Path(row["path"]) for row in read_lines(_OTHER_FOLDERS_FILE))]


def _run_paths(root: Path) -> Iterator[Path]:
    """Yields run folders like `RunFolder.find`, but skips a folder that cannot be listed."""
    if os.path.isfile(root / "run.json"):  # noqa: PTH113 - unlike Path.is_file, it never raises
        yield root
        return
    try:
        names = sorted(entry.name for entry in os.scandir(root) if entry.is_dir())
    except OSError:
        return
    for name in names:
        if not name.startswith(".") and name != "mlflow-artifacts":
            child = root / name
            yield from (path.resolve() for path in _run_paths(child)) if child.is_symlink() else _run_paths(child)


@cache
def _parse(block: str) -> dict[str, Any]:
    return dict(yaml.safe_load(block))


def _is_current(source: Source) -> bool:
    """Returns whether MLflow has the folder's current state. Computing the stamp also refuses a newer format."""
    progress = Progress.load(source.path)
    return (progress.stamp, progress.store) == (source.stamp(), source.store().identity())


def _stamp(folder: Path, files: list[str], facts: list[Any]) -> str:
    versions = []
    for name in (*files, *ATTACHMENTS):
        try:
            stat = os.stat(f"{folder}/{name}")  # noqa: PTH116 - building a Path takes longer than the call
            versions.append((name, stat.st_size, stat.st_mtime_ns))
        except OSError:
            continue
    return hashlib.sha256(json.dumps([str(folder), versions, facts]).encode()).hexdigest()
