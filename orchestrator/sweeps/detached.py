"""The entry point of a driver that runs as a SLURM job.

Job scripts run this module by name from the sweep's code snapshot, which may come from an earlier version of Baton, so
it must not be renamed. It does not write to MLflow, whose SQLite file must not be shared between machines.
"""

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
from orchestrator.runs.study_folder import DriverFiles, StudyFolder
from orchestrator.sweeps.driver import drive
from orchestrator.sweeps.executors.slurm import SlurmExecutor
from orchestrator.sweeps.search.base import FixedRuns, Search
from orchestrator.sweeps.search.choose import search_for
from orchestrator.sweeps.search.run_factory import RunFactory
from orchestrator.sweeps.spec.choose import spec_of
from orchestrator.sweeps.spec.request import Request
from orchestrator.sweeps.summary import exit_code, final_summary

_REQUEUE = 131
"""The job script requeues the job after any exit code above 130, as it does after a kill."""


def main(root: Path) -> int:
    allow_imports_from(snapshot.project_dir(root))
    with DriverFiles(root).locked(wait=600):  # The command that submitted this job may still hold the lock.
        if DriverFiles(root).cancel_file.exists():
            return 0
        search: Search
        if StudyFolder(root).exists():
            request = Request.read(root).frozen(root)
            spec = spec_of(request)
            config, max_parallel = request.compose(spec.points()[0]).config, spec.parallel
            search = search_for(spec, RunFactory(root, request))
        else:
            config, max_parallel, search = RunFolder(root).config(), 1, FixedRuns([RunFolder(root)])
        slurm = hardware_of(config)
        assert isinstance(slurm, Slurm)
        status, _ = drive(search, SlurmExecutor(root, slurm, max_parallel), lambda: None)
    console().print(final_summary(root))
    return exit_code(status)


def _main_or_requeue(root: Path) -> int:
    try:
        return main(root)
    except CannotWrite:
        raise
    except OSError as error:  # Errors of a shared file system are often transient.
        print(f"Requeueing: {error}")
        return _REQUEUE


if __name__ == "__main__":
    sys.exit(run_plainly(lambda: _main_or_requeue(Path(sys.argv[1]))))
