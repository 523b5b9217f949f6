"""The job scripts, and their way to `sbatch` through submitit.

submitit's own runner is left out. It needs a pickle that is written after `sbatch` returns, which a killed driver never
writes, and it takes the signals that the trainer has to own.
"""

import io
import os
import re
import sys
import uuid
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote
from typing import Any

from components.errors import ConfigError, RunError
from orchestrator.cluster import snapshot
from orchestrator.cluster.job import NOTHING_TO_DO
from orchestrator.cluster.settings import Options, Slurm
from orchestrator.runs.files import writing_to
from orchestrator.runs.folder import RunFolder

DRIVER_LOG = "driver.log"

_PASSING = re.compile(
    r"MaxSubmit|GrpSubmit|Unable to contact|timed out|temporarily|Connection re|Zero Bytes|backup controller|standby",
    re.IGNORECASE,
)


class Refused(RunError):
    """`sbatch` did not report a job. After a time-out there may be one all the same."""

    @property
    def will_pass(self) -> bool:
        """A submission limit, or a scheduler that does not answer."""
        return bool(_PASSING.search(str(self)))


@dataclass(frozen=True)
class Script:
    folder: Path
    options: Options
    setup: list[str]
    lines: list[str]

    def text(self) -> str:
        return str(self._executor()._make_submission_file_text("\n".join(self.lines), ""))

    def submit(self) -> str:
        """The job's id. The script is kept in `.slurm/`."""
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        executor = self._executor()
        try:
            with writing_to(self.folder), redirect_stderr(io.StringIO()):  # submitit also prints its errors.
                executor.folder.mkdir(exist_ok=True)
                return str(executor._submit_command("\n".join(self.lines)).job_id)
        except (FailedJobError, FailedSubmissionError) as error:
            for draft in executor.folder.glob(".submission_file_*"):
                draft.unlink()
            words = " ".join(str(error).replace("sbatch: error:", "").split()).rstrip(".")
            raise Refused(f"sbatch refused the job: {words}.") from None

    def _executor(self) -> Any:
        from submitit import SlurmExecutor

        class Executor(SlurmExecutor):
            @classmethod
            def affinity(cls) -> int:
                return 1  # A dry run needs no SLURM.

            def _make_submission_command(self, submission_file_path: Path) -> list[str]:
                # A driver that is itself a job must not pass its own memory, CPUs and rank on.
                ours = [name for name in os.environ if re.match("SLURM_(?!CONF)|SRUN_", name)]
                unset = [word for name in ours for word in ("-u", name)] if "SLURM_JOB_ID" in os.environ else []
                return ["env", *unset, "sbatch", str(submission_file_path)]

        executor = Executor(self.folder / ".slurm")
        executor.update_parameters(
            **dict.fromkeys(("job_name", "time", "wckey")),
            setup=self.setup or None,
            use_srun=False,
            stderr_to_stdout=True,
            additional_parameters={
                name: value for name, value in self.options.items() if value is not None and value is not False
            },
        )
        return executor


def new_job_name(words: str) -> str:
    """Recorded before `sbatch` is called, so that a job is found even if its id never came back."""
    return f"{re.sub(r'[^A-Za-z0-9_.+-]+', '-', words)[-40:]}.{uuid.uuid4().hex[:10]}"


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
        f'srun --kill-on-bad-exit=1 --cpus-per-task={slurm.cpus} {on_first_nodes}"${{job[@]}}" work',
        "code=$?",
        'facts=$(squeue --noheader --jobs="$SLURM_JOB_ID" --Format="State:|,PreemptTime:")',
        'if "${job[@]}" goes-on "$code" "$facts"; then scontrol requeue "$SLURM_JOB_ID"; fi',
        'exit "$code"',
    ]
    return Script(run.path, slurm.run_options() | {"job-name": name, "output": run.log_file}, slurm.setup, lines)


def driver_script(root: Path, name: str, slurm: Slurm, working_dir: str) -> Script:
    """Outside any image, because it has to reach `sbatch`."""
    lines = [
        *_entering(root, working_dir),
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
