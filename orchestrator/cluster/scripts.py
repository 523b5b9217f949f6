"""The job scripts, and their way to `sbatch`."""

import re
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

from components.errors import ConfigError, RunError
from orchestrator.cluster import scheduler, snapshot
from orchestrator.cluster.job import NOTHING_TO_DO
from orchestrator.cluster.settings import Options, Slurm
from orchestrator.cluster.variables import sbatch_environment
from orchestrator.runs.files import writing_to
from orchestrator.runs.folder import RunFolder

DRIVER_LOG = "driver.log"

_PASSING = re.compile(
    r"Unable to contact|timed out|temporarily|Connection re|Zero Bytes|backup controller|standby", re.IGNORECASE
)


class Refused(RunError):
    """`sbatch` did not report a job. After a time-out there may be one all the same."""

    @property
    def will_pass(self) -> bool:
        """Whether the scheduler merely does not answer."""
        return bool(_PASSING.search(str(self)))

    @property
    def is_at_a_limit(self) -> bool:
        """Whether it names a limit on submitted jobs. Sites also set that to 0, to close an account."""
        return bool(re.search(r"MaxSubmit|GrpSubmit", str(self), re.IGNORECASE))


@dataclass(frozen=True)
class Script:
    folder: Path
    options: Options
    setup: list[str]
    lines: list[str]

    def text(self) -> str:
        directives = [
            f"#SBATCH --{name}" if value is True else f"#SBATCH --{name}={quote(str(value))}"
            for name, value in sorted(self.options.items())
            if value is not None and value is not False
        ]
        return "\n".join(["#!/bin/bash", *directives, "", *self.setup, "", *self.lines, ""])

    def submit(self) -> str:
        """The job's id. The script is kept in `.slurm/`."""
        file = self.folder / ".slurm" / f"{self.options['job-name']}.sh"
        with writing_to(self.folder):
            file.parent.mkdir(exist_ok=True)
            file.write_text(self.text())
        variables = sbatch_environment(self.options)
        try:
            answer = subprocess.run(["sbatch", file], capture_output=True, text=True, errors="replace", env=variables)
        except FileNotFoundError:
            raise Refused("There is no `sbatch` on this machine.") from None
        if answer.returncode or not (submitted := re.search(r"(?m)^(?:Submitted batch job )?(\d+)\b", answer.stdout)):
            file.unlink()
            words = " ".join((answer.stderr or answer.stdout).replace("sbatch: error:", "").split()).rstrip(".")
            raise Refused(f"sbatch refused the job: {words}.")
        return submitted[1]


def new_job_name(words: str, options: Options) -> str:
    """Recorded before `sbatch` is called, so that a job is found even if its id never came back."""
    name = f"{re.sub(r'[^A-Za-z0-9_.+-]+', '-', words)[-40:]}.{uuid.uuid4().hex[:10]}"
    return scheduler.name_on_clusters(name, options.get("clusters"))


def check_path(root: Path) -> None:
    if found := re.search(r"[%\\:\n\r]", str(root)):
        raise ConfigError(
            f"{str(root)!r} holds {found[0]!r}, which SLURM's log paths or the import path give a meaning. "
            "Choose another run_dir."
        )


def run_script(run: RunFolder, name: str, slurm: Slurm, root: Path, working_dir: str) -> Script:
    python = ["env", f"PYTHONPATH={snapshot.code_dir(root)}", slurm.python or sys.executable]
    if slurm.image:
        gpus = [] if slurm.accelerator == "cpu" else ["--nv"]
        binds = ["--bind", str(root), "--bind", working_dir]
        python = ["apptainer", "exec", *gpus, *binds, *slurm.image_options, slurm.image, *python[:-1]]
        python += [slurm.python or "python3"]
    else:
        python = python[-1:]
    ranks = slurm.nodes * slurm.ranks_per_node
    on_first_nodes = f"--relative=0 --nodes={slurm.nodes} --ntasks={ranks} " if slurm.server_nodes else ""
    lines = [
        *_entering(root, working_dir),
        f"job=({join([*python, '-u', '-P', '-m', 'orchestrator.cluster.job', str(run.path), name, str(root)])})",
        "trap : TERM USR2  # The ranks hear them too, and this script waits while they save.",
        f'"${{job[@]}}" begin || exit $(($? != {NOTHING_TO_DO}))',
        # Where a site exports nothing to jobs, srun would export nothing to the ranks either.
        # Rank 0 runs the rewards and environments for all ranks, so no rank is bound to its own cores.
        f"srun --export=ALL --kill-on-bad-exit=1 --cpu-bind=none --cpus-per-task={slurm.cpus} "
        f'{on_first_nodes}"${{job[@]}}" work',
        "code=$?",
        'facts=$(squeue --noheader --jobs="$SLURM_JOB_ID" --Format="State:|,PreemptTime:")',
        'if "${job[@]}" goes-on "$code" "$facts"; then scontrol requeue "$SLURM_JOB_ID"; fi',
        'exit "$code"',
    ]
    return Script(run.path, slurm.run_options() | {"job-name": name, "output": run.log_file}, slurm.setup, lines)


def driver_script(root: Path, name: str, slurm: Slurm, working_dir: str) -> Script:
    """Outside any image, because it has to reach `sbatch`."""
    clusters = slurm.run_options().get("clusters")  # A variable may have chosen them, and no job inherits that.
    lines = [
        *_entering(root, working_dir),
        *([join(["export", f"SBATCH_CLUSTERS={clusters}"])] if clusters else []),
        "trap 'kill -KILL $driver' USR2  # The time limit is near, and the driver has nothing to save.",
        "trap 'kill $driver; wait; exit' TERM",
        f"{join([sys.executable, '-u', '-P', '-m', 'orchestrator.sweeps.detached', str(root)])} &",
        "driver=$!",
        "wait $driver",
        "code=$?",
        'if ((code > 130 && ${SLURM_RESTART_COUNT:-0} < 1000)); then scontrol requeue "$SLURM_JOB_ID"; fi',
        'exit "$code"',
    ]
    return Script(root, slurm.driver_options() | {"job-name": name, "output": root / DRIVER_LOG}, slurm.setup, lines)


def _entering(root: Path, working_dir: str) -> list[str]:
    return [
        f"cd {quote(working_dir)} || exit",
        f"export PYTHONPATH={quote(str(snapshot.code_dir(root)))}${{PYTHONPATH:+:$PYTHONPATH}}",
    ]
