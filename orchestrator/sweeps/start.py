"""Starting or resuming a grid or a study."""

from collections.abc import Mapping
from pathlib import Path

from components.errors import ConfigError, RunError
from orchestrator.cluster.jobs import print_script
from orchestrator.cluster.scheduler import QueuedJob
from orchestrator.cluster.settings import Slurm
from orchestrator.config.compose import Composed
from orchestrator.config.hardware import hardware_of
from orchestrator.config.preparing import folder_name, new_folder
from orchestrator.config.targets import allow_imports_from
from orchestrator.console import console
from orchestrator.runs.folder import OUTPUTS, RunFolder, Status
from orchestrator.runs.formats import refuse_newer
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.axes import label
from orchestrator.sweeps.conduct import Work, check_hardware, conduct, warn_of_local_locks
from orchestrator.sweeps.design import Design, Grid
from orchestrator.sweeps.maker import Maker
from orchestrator.sweeps.plan import Plan
from orchestrator.sweeps.recipe import Recipe
from orchestrator.sweeps.request import Request

_UNFINISHED = (Status.QUEUED, Status.RUNNING, Status.STOPPED, Status.CANCELLED)


def design_of(request: Request) -> Design:
    if request.recipe:
        return Recipe(request)
    if request.sweep is None:
        return Grid(request.axes)
    from orchestrator.sweeps.sweep_file import design

    return design(request)


def checked_configs(request: Request) -> dict[str, Composed]:
    """By the label of their point: every config of a grid, and a study's at the edges of its space."""
    design = design_of(request)
    configs = {label(point): request.compose(point) for point in design.points()}
    design.check(configs)
    hardware = [hardware_of(composed.config) for composed in configs.values()]
    if len(set(map(type, hardware))) > 1:
        raise ConfigError("Some of these runs are for SLURM and some for this machine. Start the two kinds apart.")
    if len({composed.config["run_dir"] for composed in configs.values()}) > 1:
        raise ConfigError("run_dir cannot be swept: it is the folder that holds all the runs. Give one.")
    return configs


def start(request: Request, root: Path | None = None, *, new_code: bool = False) -> int:
    """Returns the exit code. `root` is the folder to resume; without it, the config's `run_dir` may name one."""
    if root is None and (named := request.compose(design_of(request).points()[0]).config["run_dir"]):
        root = Path(named)
    if root:
        for folder in {root, *(run.path for run in RunFolder.find(root))}:
            refuse_newer(folder)
    earlier = Request.stored_in(root) if root else None
    if root and earlier:
        request = request.continuing(earlier, root)
    elif root and (root.is_file() or RunFolder.find(root)):
        raise ConfigError(f"run_dir={root} holds other work. Choose another for a grid or a study.")
    allow_imports_from(Path(request.working_dir))
    design = design_of(request)
    configs = checked_configs(request.frozen(root) if root and earlier and not new_code else request)
    samples = [composed.config for composed in configs.values()]
    hardware, likely_root = hardware_of(samples[0]), root or (OUTPUTS / folder_name(request.name)).absolute()
    if isinstance(hardware, Slurm) and hardware.dry_run:
        console(errors=True).print(f"{design.describe()} Each run gets a job like this one.")
        print_script(likely_root, RunFolder(likely_root / "RUN"), hardware)
        return 0
    for config in {str(config["hardware"]): config for config in samples}.values():
        check_hardware(hardware_of(config), likely_root)
    warn_of_local_locks(likely_root)
    study = StudyFolder(root or new_folder(request.name))

    def make_plan(live: Mapping[str, QueuedJob]) -> Plan:
        if Request.stored_in(study.path) != earlier:
            raise RunError(f"Another command started in {study.path} at the same moment. See `status` there.")
        has_failed = study.exists() and study.record()["status"] == Status.FAILED
        if not earlier or new_code:
            request.freeze_configs(study.path)
        request.write(study.path)
        revived = [*_UNFINISHED]
        if has_failed:  # Not those that failed while no driver looked on.
            revived += [Status.FAILED]
        if earlier and isinstance(design, Grid) and request.overrides != earlier.overrides:
            revived += [Status.FINISHED]  # They may have more steps to go now.
        study.update(kind=design.kind, name=request.name, status=Status.QUEUED.value, reason="")
        console().print(design.describe())
        return design.plan(Maker(study.path, request.frozen(study.path), revived, live, configs))

    is_changed = request != earlier
    return conduct(
        Work(study.path, hardware, samples, request.working_dir, make_plan, design.parallel, new_code, is_changed)
    )
