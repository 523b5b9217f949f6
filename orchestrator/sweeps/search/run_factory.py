"""Makes the folder of each run that a search wants."""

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

_TIME_TO_SAVE = 130.0


@dataclass
class RunFactory:
    root: Path
    request: Request
    revived: Collection[Status] = ()
    """A run that exists with one of these is set to go on. Only the user's own command revives any."""
    live_jobs: Collection[str] = ()
    checked: dict[str, Composed] = field(default_factory=dict)
    """Configs that have been composed already, by the label of their point."""

    def run(self, name: str, point: Point, **fields: Any) -> RunFolder:
        """`fields` go into its `run.json`."""

        def compose() -> Composed:
            return self.checked.pop(label(point), None) or self.request.compose(point)

        return self.run_composed(name, compose, self.request.kind, **fields)

    def run_composed(self, name: str, compose: Callable[[], Composed], kind: Kind, **fields: Any) -> RunFolder:
        run = RunFolder(self.root / name)
        if run.exists():
            record, request = run.record(), run.stop_request()
            is_pruned = request is not None and request[0] == Status.PRUNED
            if record["status"] not in self.revived or record.get("job_name") in self.live_jobs or is_pruned:
                return run
            with run.hold(wait=_TIME_TO_SAVE):  # A killed driver's local runs are still saving.
                attempts.start_afresh(run)
        composed = compose()
        with contextlib.chdir(self.request.working_dir):
            inherited = dict(self._for_runs)
            prepare(run, composed, kind, inherited, expected=inherited.pop("expected", {}), **fields)
        return run

    @cached_property
    def _for_runs(self) -> dict[str, Any]:
        """What the grid or study as a whole has settled for the `run.json` of each."""
        study = StudyFolder(self.root)
        return dict(study.record().get("for_runs", {})) if study.exists() else {}
