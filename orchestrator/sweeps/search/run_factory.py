"""Creates the folder of each run that a search asks for, or prepares an existing one to be resumed."""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from orchestrator.config.compose import Composed
from orchestrator.config.preparing import Kind, prepare
from orchestrator.runs import attempts
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.spec.axes import Point, label
from orchestrator.sweeps.spec.request import Request

_SAVE_TIMEOUT = 130.0


@dataclass
class RunFactory:
    root: Path
    request: Request
    restart_statuses: Collection[Status] = ()
    """An existing run with one of these statuses is queued again. A detached driver restarts none."""
    live_jobs: Collection[str] = ()
    checked: dict[str, Composed] = field(default_factory=dict)
    """The configs that have already been composed, by the label of their point."""

    def run(self, name: str, point: Point, **fields: Any) -> RunFolder:
        """Returns the folder `name` for the run at `point`. `fields` are stored in its `run.json`."""

        def compose() -> Composed:
            return self.checked.pop(label(point), None) or self.request.compose(point)

        return self.run_composed(name, compose, self.request.kind, **fields)

    def run_composed(self, name: str, compose: Callable[[], Composed], kind: Kind, **fields: Any) -> RunFolder:
        run = RunFolder(self.root / name)
        if run.exists():
            record, request = run.record(), run.stop_request()
            is_pruned = request is not None and request[0] == Status.PRUNED
            if record["status"] not in self.restart_statuses or record.get("job_name") in self.live_jobs or is_pruned:
                return run
            with run.hold(wait=_SAVE_TIMEOUT):  # A killed driver's local runs are still saving.
                attempts.start_afresh(run)
        composed = compose()
        with contextlib.chdir(self.request.working_dir):
            inherited = dict(self._for_runs)
            prepare(run, composed, kind, inherited, expected=inherited.pop("expected", {}), **fields)
        return run

    @cached_property
    def _for_runs(self) -> dict[str, Any]:
        """The fields of `study.json` that are copied into the `run.json` of every run."""
        study = StudyFolder(self.root)
        return dict(study.record().get("for_runs", {})) if study.exists() else {}
