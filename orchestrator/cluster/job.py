"""What a run's job does on its nodes: `begin` once, `work` on every rank, and then `goes-on` once."""

import os
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from components.errors import BatonError
from orchestrator.cluster import snapshot
from orchestrator.cluster.settings import Slurm
from orchestrator.config.hardware import hardware_of
from orchestrator.config.targets import allow_imports_from
from orchestrator.exits import run_plainly
from orchestrator.printable import printable
from orchestrator.runs import attempts
from orchestrator.runs.folder import ACTIVE, RunFolder, Status
from orchestrator.stopping.stop import STOPPED_EXIT_CODE
from orchestrator.trainer.layout import ONE_PROCESS, RankLayout, stay_on_loopback

NOTHING_TO_DO = 75
OUT_OF_MEMORY = "it ran out of memory (hardware.memory)"
_WAIT_FOR_OTHERS = 30.0
_OUT_OF_MEMORY = re.compile(r"error: .*(oom.kill event|task.*: Out Of Memory|[Ee]xceeded (job )?memory limit)")
_LOG_TAIL = 1 << 18


def begin(run: RunFolder, name: str, slurm: Slurm) -> int:
    if run.record().get("job_name") != name:
        print("Another job has taken this run over.")
        return NOTHING_TO_DO
    with run.hold(wait=300):  # On a node that SLURM has given up, the attempt before may still be at work.
        if not attempts.begin(run, slurm.nodes * slurm.ranks_per_node):
            return NOTHING_TO_DO
    if slurm.nodes * slurm.ranks_per_node > 1:
        run.private_folder()
    run.update(job_id=os.environ["SLURM_JOB_ID"])
    print(f"Job {os.environ['SLURM_JOB_ID']} starts on {os.environ['SLURM_JOB_NODELIST']}, {time.ctime()}")
    return 0


def work(run: RunFolder, slurm: Slurm) -> int:
    """`srun` ends all ranks as soon as one returns anything but 0.

    So a rank that has stopped in good order returns 0 too. SLURM may send its kill again a minute later, and would hit
    the requeued job, whose step has the same id.
    """
    from orchestrator.processes import rank

    # SLURM may have bound this rank to its own cores already, so they must not be shared out again.
    os.environ.setdefault("OMP_NUM_THREADS", str(min(slurm.cpus, len(os.sched_getaffinity(0)))))
    if slurm.nodes == 1:
        stay_on_loopback(run.config())
    layout = _layout(run, slurm)
    if layout.rank:
        threading.Thread(target=_leave_after_leader, args=(run,), name="leader-watch", daemon=True).start()
    try:
        code = rank.work(run, layout)
    except BatonError:
        if (record := run.record())["status"] == Status.FAILED and not attempts.needs_the_user(record):
            attempts.note(run, given_up=True)  # Bad data or a NaN would only come again.
        raise
    for number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    if code != STOPPED_EXIT_CODE:
        return code
    deadline = time.monotonic() + _WAIT_FOR_OTHERS
    while _is_led(run) and time.monotonic() < deadline:
        time.sleep(0.2)  # Rank 0 is saving, or else waits in vain for this rank to join.
    return code if _is_led(run) else 0


def _is_led(run: RunFolder) -> bool:
    return run.record()["status"] in ACTIVE


def _leave_after_leader(run: RunFolder) -> None:
    """Rank 0 may have stopped before the ranks met, and this one would wait for it for hours."""
    while True:
        time.sleep(_WAIT_FOR_OTHERS / 3)
        with suppress(OSError):
            if not _is_led(run):
                time.sleep(_WAIT_FOR_OTHERS / 3)
                os._exit(0)


def goes_on(run: RunFolder, slurm: Slurm, code: int, facts: str) -> bool:
    """Whether the job should requeue itself. `facts` are its state and its time of preemption."""
    attempts.note(run, ended=time.time())
    if attempts.is_over(run):
        return False
    if attempts.needs_the_user(record := run.record()):
        run.set_status(Status.STOPPED, record["reason"])
        return False
    state, _, preempted = facts.strip().partition("|")
    if state != "RUNNING":  # SLURM is ending the job. To requeue it could undo an scancel.
        return False
    is_preempted = preempted[:1].isdecimal()
    cause = "preempted" if is_preempted else _cause(run, code)
    is_queued = attempts.try_again(run, cause, slurm.retries, is_own_fault=not is_preempted)
    print(printable(f"Requeueing: {cause}" if is_queued else run.record()["reason"]))
    return is_queued


def _cause(run: RunFolder, code: int) -> str:
    reason: str = run.record().get("reason", "")
    if ran_out_of_memory(run):
        return OUT_OF_MEMORY
    if "SIGUSR2" in reason or code == 128 + signal.SIGUSR2:
        return "it reached its time limit (hardware.time)"
    if code == 128 + signal.SIGKILL and not reason:
        return "a rank was killed, perhaps for lack of memory (hardware.memory)"
    ending = f"a rank was ended by {signal.Signals(code - 128).name}" if 128 < code < 160 else f"exit code {code}"
    return reason or f"{ending}; see {run.log_file}"


def ran_out_of_memory(run: RunFolder) -> bool:
    """Whether SLURM wrote so in the latest attempt. Under cgroups `srun` then returns 1, as after any error."""
    with suppress(OSError), run.log_file.open("rb") as log:
        log.seek(max(0, run.log_file.stat().st_size - _LOG_TAIL))
        attempts_logged = re.split(r"(?m)^Job \d+ starts on ", log.read().decode(errors="replace"))
        return bool(_OUT_OF_MEMORY.search(attempts_logged[-1]))
    return False


def _rendezvous(run: RunFolder) -> Path:
    """In the run's folder, which all nodes see. A rank that outlives its attempt never finds the next one's."""
    return run.path / ".ranks" / f"attempt-{attempts.Attempts.of(run.record()).starts}"


def _layout(run: RunFolder, slurm: Slurm) -> RankLayout:
    size = slurm.nodes * slurm.ranks_per_node
    if size == 1:
        return ONE_PROCESS
    rank, local_rank = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_LOCALID"])
    return RankLayout(rank, size, local_rank, slurm.ranks_per_node, _rendezvous(run).as_uri())


def main(folder: str, name: str, root: str, action: str, *more: str) -> int:
    allow_imports_from(snapshot.project_dir(Path(root)))  # Before anything adds the working folder itself.
    run = RunFolder(Path(folder))
    slurm = hardware_of(run.config())
    if not isinstance(slurm, Slurm):
        return NOTHING_TO_DO  # The run has been resumed elsewhere.
    if action == "begin":
        return begin(run, name, slurm)
    if action == "work":
        return work(run, slurm)
    return 0 if run.record().get("job_name") == name and goes_on(run, slurm, int(more[0]), more[1]) else 1


if __name__ == "__main__":
    sys.exit(run_plainly(lambda: main(*sys.argv[1:])))
