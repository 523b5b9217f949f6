"""Starts or resumes a grid, a study or a recipe."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from components.errors import BatonError, ConfigError, RunError
from orchestrator.cluster.jobs import print_script
from orchestrator.cluster.scheduler import QueuedJob
from orchestrator.cluster.settings import Slurm
from orchestrator.cluster.time_to_save import with_time_to_save
from orchestrator.config.compose import Composed
from orchestrator.config.hardware import hardware_of
from orchestrator.config.preparing import folder_name, new_folder
from orchestrator.config.targets import allow_imports_from
from orchestrator.console import console
from orchestrator.processes import torchrun
from orchestrator.runs.files import write_atomically
from orchestrator.runs.folder import OUTPUTS, RunFolder, Status
from orchestrator.runs.formats import REQUEST, STUDY, refuse_newer
from orchestrator.runs.moving import is_copy
from orchestrator.runs.rollback import undo
from orchestrator.runs.scrubbing import scrub
from orchestrator.runs.secrets import secrets_in
from orchestrator.runs.study_folder import DriverFiles, StudyFolder
from orchestrator.sweeps.consistency import check_consistency, record_contents
from orchestrator.sweeps.execute import Workload, check_hardware, code_dir, execute, warn_of_local_locks
from orchestrator.sweeps.search.base import Search
from orchestrator.sweeps.search.choose import check_search_options, search_for
from orchestrator.sweeps.search.run_factory import RunFactory
from orchestrator.sweeps.spec.axes import Point, label
from orchestrator.sweeps.spec.choose import spec_of
from orchestrator.sweeps.spec.grid import GridSpec
from orchestrator.sweeps.spec.request import Request

_UNFINISHED = (Status.QUEUED, Status.RUNNING, Status.STOPPED, Status.CANCELLED)
_MAX_POINTS_WITHOUT_PROGRESS = 12
_PROGRESS_SECONDS = 3.0


def checked_configs(request: Request) -> dict[str, Composed]:
    """Composes and checks the config at each of the spec's points, and returns them by the point's label."""
    spec = spec_of(request)
    configs = {label(point): request.compose(point) for point in _with_progress(spec.points())}
    spec.check(configs)
    check_search_options(spec)
    hardware = [hardware_of(composed.config) for composed in configs.values()]
    if len(set(map(type, hardware))) > 1:
        raise ConfigError("Some of these runs are for SLURM and some for this machine. Start the two kinds apart.")
    if len({composed.config["run_dir"] for composed in configs.values()}) > 1:
        raise ConfigError("run_dir cannot be swept: it is the folder that holds all the runs. Give one.")
    return configs


@contextmanager
def _rolled_back_if_refused(root: Path, live: Collection[str]) -> Iterator[None]:
    """Restores the folder if one of its runs refuses the command, as it does for fewer steps than it has taken."""
    before = {file: file.read_text(encoding="utf-8") for name in (REQUEST, STUDY) if (file := root / name).exists()}
    try:
        yield
    except BatonError:
        with suppress(OSError):  # The error may have been a full disk.
            for file, text in before.items():
                write_atomically(file, text)
            for run in RunFolder.find(root):
                if (record := run.record())["status"] == Status.QUEUED and record.get("job_name") not in live:
                    undo(run)
        raise


def _secrets_of_runs(root: Path) -> list[str]:
    """Returns the secrets in the configs of runs from Baton 0.1.0, which are those that record no `place`."""
    old = [run for run in RunFolder.find(root) if "place" not in run.record()]
    return [secret for run in old[:1] + old[-1:] for _, secret in secrets_in(run.config())]


def _with_progress(points: Sequence[Point]) -> Iterator[Point]:
    """Yields the points, and prints progress if there are many, since checking a config takes 0.1 s or more."""
    due = 0.0
    for number, point in enumerate(points):
        if len(points) > _MAX_POINTS_WITHOUT_PROGRESS and time.monotonic() > due:
            console(errors=True).print(f"Checking the runs' settings: {number} of {len(points)}")
            due = time.monotonic() + _PROGRESS_SECONDS
        yield point


def start(request: Request, root: Path | None = None, *, new_code: bool = False) -> int:
    """Runs the request and returns the exit code. `root`, or else the config's `run_dir`, names a folder to resume."""
    torchrun.refuse("a grid, a study or a recipe")
    request.refuse_secrets()
    if root is None and (named := request.compose(spec_of(request).points()[0]).config["run_dir"]):
        root = Path(named)
    if root:
        for folder in {root, *(run.path for run in RunFolder.find(root))}:
            refuse_newer(folder)
    earlier = Request.stored_in(root) if root else None
    if root and earlier:
        request = request.merged_with_stored(earlier, root)
    elif root and (root.is_file() or RunFolder.find(root)):
        raise ConfigError(f"run_dir={root} holds other work. Choose another for a grid or a study.")
    allow_imports_from(Path(request.working_dir))
    spec = spec_of(request)
    configs = checked_configs(request.frozen(root, own_files=not new_code) if root and earlier else request)
    samples = [composed.config for composed in configs.values()]
    hardware, likely_root = hardware_of(samples[0]), root or (OUTPUTS / folder_name(request.name)).absolute()
    if isinstance(hardware, Slurm) and hardware.dry_run:
        console(errors=True).print(f"{spec.describe()} Each run gets a job like this one.")
        print_script(likely_root, RunFolder(likely_root / "RUN"), with_time_to_save(hardware, samples[0], request.kind))
        return 0
    for config in {str(config["hardware"]): config for config in samples}.values():
        check_hardware(hardware_of(config), likely_root)
    warn_of_local_locks(likely_root)
    study = StudyFolder(root or new_folder(request.name))
    modules = code_dir(study.path, hardware, Path(request.working_dir), new_code=new_code)
    frozen_request = request.frozen(study.path, own_files=not new_code) if earlier else request
    study_fields = check_consistency(study.path, frozen_request, samples, modules, new_code=new_code)
    old_secrets = [*earlier.secrets(), *_secrets_of_runs(study.path)] if earlier else []

    def make_search(live: Mapping[str, QueuedJob]) -> Search:
        if Request.stored_in(study.path) != earlier:
            raise RunError(f"Another command started in {study.path} at the same moment. See `status` there.")
        with _rolled_back_if_refused(study.path, live) if earlier else nullcontext():
            return write_folder(live)

    def write_folder(live: Mapping[str, QueuedJob]) -> Search:
        if study.exists() and is_copy(study.path, study.record()):
            DriverFiles(study.path).job_file.unlink(missing_ok=True)
        has_failed = study.exists() and study.record()["status"] == Status.FAILED
        if not earlier or new_code:
            request.freeze_configs(study.path)
        request.write(study.path)
        restart_statuses = [*_UNFINISHED]
        if has_failed:  # Failed runs restart only once a driver has reported them.
            restart_statuses += [Status.FAILED]
        if earlier and isinstance(spec, GridSpec) and (request.overrides != earlier.overrides or has_failed):
            restart_statuses += [Status.FINISHED]  # They may have more steps to train now.
        study.update(kind=spec.kind, name=request.name, status=Status.QUEUED.value, reason="", **study_fields)
        record_contents(study.path, Path(request.working_dir))
        console().print(spec.describe())
        search = search_for(spec, RunFactory(study.path, request.frozen(study.path), restart_statuses, live, configs))
        scrub(study.path, old_secrets)
        return search

    is_changed = request != earlier
    return execute(
        Workload(study.path, hardware, samples, request.working_dir, make_search, spec.parallel, new_code, is_changed)
    )
