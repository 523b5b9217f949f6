"""The driver as a job. It writes no MLflow, whose SQLite file must not be shared between machines."""

import sys
from pathlib import Path

from orchestrator.cluster import snapshot
from orchestrator.cluster.settings import Slurm
from orchestrator.config.hardware import hardware_of
from orchestrator.config.targets import allow_imports_from
from orchestrator.console import console
from orchestrator.exits import run_plainly
from orchestrator.runs.files import CannotWrite
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.study_folder import Seat, StudyFolder
from orchestrator.sweeps.closing import closing_summary, exit_code
from orchestrator.sweeps.driver import drive
from orchestrator.sweeps.maker import Maker
from orchestrator.sweeps.plan import FixedRuns, Plan
from orchestrator.sweeps.request import Request
from orchestrator.sweeps.slurm_pool import SlurmPool
from orchestrator.sweeps.start import design_of

_REQUEUE = 131
"""The job's script requeues it after any code above 130, as after a kill."""


def main(root: Path) -> int:
    allow_imports_from(snapshot.project_dir(root))
    with Seat(root).taken(wait=600):  # The command that submitted this job may still be leaving.
        if Seat(root).cancel_file.exists():
            return 0
        plan: Plan
        if StudyFolder(root).exists():
            request = Request.read(root).frozen(root)
            design = design_of(request)
            config, most = request.compose(design.points()[0]).config, design.parallel
            plan = design.plan(Maker(root, request))
        else:
            config, most, plan = RunFolder(root).config(), 1, FixedRuns([RunFolder(root)])
        slurm = hardware_of(config)
        assert isinstance(slurm, Slurm)
        status, _ = drive(plan, SlurmPool(root, slurm, most), lambda: None)
    console().print(closing_summary(root))
    return exit_code(status)


def _main_or_again(root: Path) -> int:
    try:
        return main(root)
    except CannotWrite:
        raise
    except OSError as error:  # A shared file system has its bad moments.
        print(f"Requeueing: {error}")
        return _REQUEUE


if __name__ == "__main__":
    sys.exit(run_plainly(lambda: _main_or_again(Path(sys.argv[1]))))
