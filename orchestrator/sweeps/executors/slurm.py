"""Executes runs as SLURM jobs. A job requeues itself if it can, and this executor submits a new job if it could not."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from components.errors import RunError
from orchestrator.cluster import scheduler
from orchestrator.cluster.job import OUT_OF_MEMORY, ran_out_of_memory
from orchestrator.cluster.scheduler import NoAnswer, QueuedJob
from orchestrator.cluster.scripts import Refused, new_job_name, run_script
from orchestrator.cluster.settings import Slurm
from orchestrator.cluster.time_to_save import with_time_to_save
from orchestrator.config.hardware import hardware_of
from orchestrator.runs import attempts
from orchestrator.runs.folder import OVER, RunFolder, Status
from orchestrator.sweeps.executors.base import Executor

_POLL_SECONDS = 0.5
_SHORT_PAUSE = 2.0
_MAX_JOBS = 100
_MAX_REFUSALS = 10
_JOB_EXIT_TIMEOUT = 120.0
_CLUSTER_FAULTS = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_MAX_LIMIT_CHECKS = 3
"""A limit counts as permanent after this many checks, since a job may end between a refusal and the check."""
_USUAL_PENDING_REASONS = ("None", "Priority", "Resources", "BeginTime", "Cleaning", "Prolog")


class SlurmExecutor(Executor):
    """Reads the runs' status from their folders, and polls the scheduler rarely unless a run looks interrupted."""

    def __init__(self, root: Path, slurm: Slurm, max_parallel: int | None) -> None:
        super().__init__(root, slurm.parallel or max_parallel or _MAX_JOBS)
        self._slurm = slurm
        self._pause, self._poll_at = _SHORT_PAUSE, 0.0
        self._submit_at, self._refusals, self._has_had_a_job = 0.0, 0, False
        self._failed_limit_checks = 0
        self._reported_pending: set[tuple[str, str]] = set()
        self._scheduler_is_down = False
        self._seen: dict[RunFolder, tuple[str, bool]] = {}
        self._job_names: set[str] = set()

    def poll(self) -> None:
        time.sleep(_POLL_SECONDS)
        for run in list(self.running):
            seen = (run.record()["status"], run.stop_request() is not None)
            if seen[0] in OVER:
                self._end(run)
            elif self._seen.get(run) != seen and seen not in ((Status.QUEUED, False), (Status.RUNNING, False)):
                self._poll_soon()
            elif self._seen.get(run) != seen and seen[0] == Status.RUNNING:
                self.log_event(run, "started")
            self._seen[run] = seen
        if self.running and time.monotonic() >= self._poll_at and (queue := self._queue()) is not None:
            for run in list(self.running):
                self._check_job(run, queue)

    def close(self, status: Status, reason: str) -> None:
        """Leaves unfinished jobs running. If all runs have ended, it waits until their jobs have left the queue."""
        deadline, pause = time.monotonic() + _JOB_EXIT_TIMEOUT, _POLL_SECONDS
        while self.is_empty() and self._job_names and time.monotonic() < deadline + _JOB_EXIT_TIMEOUT:
            time.sleep(pause := min(1.5 * pause, self._slurm.poll))
            if (queue := self._queue()) is not None:
                self._job_names = {name for name in self._job_names if name in queue and queue[name].is_live}
                is_late = time.monotonic() > deadline
                self._cancel(*(queue[name] for name in self._job_names if is_late or queue[name].is_pending))

    def _was_started_earlier(self, run: RunFolder) -> bool:
        record = run.record()
        if not record.get("job_name") or record["status"] in OVER or attempts.Attempts.of(record).given_up:
            return False
        self._job_names.add(record["job_name"])
        self._has_had_a_job |= bool(record.get("job_id"))
        return True

    def _can_start(self, run: RunFolder) -> bool:
        return time.monotonic() >= self._submit_at

    def _start(self, run: RunFolder) -> None:
        slurm = hardware_of(run.config())
        if not isinstance(slurm, Slurm):
            raise RunError(f"{run.path} is set to run on this machine. Resume {self.root} to bring it back in line.")
        slurm = with_time_to_save(slurm, run.config(), run.record().get("kind", "train"))
        name = new_job_name(run.path.name, slurm.run_options())
        run.update(job_name=name, job_id=None, time_to_save=slurm.time_to_save)
        self._job_names.add(name)
        try:
            job_id = run_script(run, name, slurm, self.root, run.record()["working_dir"]).submit()
        except Refused as refusal:
            self._on_refusal(run, refusal)
            return
        run.update(job_id=job_id)
        self._refusals, self._failed_limit_checks, self._has_had_a_job = 0, 0, True
        self.log_event(run, f"submitted as job {job_id}")

    def _on_refusal(self, run: RunFolder, refusal: Refused) -> None:
        """Handles a failed `sbatch`. The run counts as running until the queue shows that no job was created."""
        self._refusals += 1
        if refusal.is_at_a_limit:
            self._failed_limit_checks = 0 if self._limit_may_clear(run, refusal) else self._failed_limit_checks + 1
            if self._failed_limit_checks >= _MAX_LIMIT_CHECKS:
                run.set_status(Status.STOPPED, str(refusal))
                raise RunError(
                    f"{refusal} No job of yours is using that limit up. Check hardware.account and hardware.qos: a "
                    "wrong or closed account gives this too. Then resume."
                )
        elif not refusal.will_pass and (not self._has_had_a_job or self._refusals > _MAX_REFUSALS):
            run.set_status(Status.STOPPED, str(refusal))
            raise RunError(f"{refusal} Correct the hardware settings; hardware.dry_run=true shows the request.")
        if self._refusals == 1:
            self.log_event(run, f"{refusal} It will be tried again.")
        self._submit_at = time.monotonic() + min(_SHORT_PAUSE * 2 ** min(self._refusals, 10), 4 * self._slurm.poll)
        self._poll_soon()

    def _limit_may_clear(self, run: RunFolder, refusal: Refused) -> bool:
        """Returns whether a submission limit will clear, because jobs that count towards it will end."""
        if "GrpSubmit" in str(refusal) and self._has_had_a_job:  # The account works, and colleagues have filled it.
            return True
        account = self._slurm.run_options().get("account") if "Assoc" in str(refusal) else None
        with suppress(NoAnswer):
            return scheduler.has_other_jobs(run.record()["job_name"], account)
        return True

    def _end(self, run: RunFolder) -> None:
        super()._end(run)
        self._submit_at = min(self._submit_at, time.monotonic() + _SHORT_PAUSE)  # Its job counted towards any limit.

    def _check_job(self, run: RunFolder, queue: Mapping[str, QueuedJob]) -> None:
        record = run.record()
        job, job_id = queue.get(record["job_name"]), record.get("job_id")
        if job and job.is_live:
            request = run.stop_request()
            if not job_id:
                run.update(job_id=job.id)
            if job.is_pending and record["status"] == Status.STOPPED:
                run.set_status(Status.QUEUED, "requeued by the scheduler")
                self.log_event(run, "was requeued by the scheduler")
            must_cancel = job.is_stuck or (job.is_pending and request and request[0] in OVER)
            if must_cancel and self._cancel(job):
                self._retry(run, f"job {job.id} could not be launched ({job.reason})", self._slurm.retries)
            elif (
                job.is_pending
                and job.reason not in _USUAL_PENDING_REASONS
                and (job.id, job.reason) not in self._reported_pending
            ):
                self._reported_pending.add((job.id, job.reason))
                self.log_event(run, f"waits in the queue: {job.reason}")
            return
        if not (job or job_id):
            self._requeue(run)
            return
        state = job.state if job else scheduler.recorded_state(record["job_id"], record["job_name"])
        if state == "CANCELLED" and not attempts.is_over(run):
            run.set_status(Status.CANCELLED, "by scancel")
        cause = record["reason"] if record["status"] == Status.FAILED else _cause(run, job.id if job else job_id, state)
        self._retry(run, cause, self._slurm.retries, is_own_fault=state not in _CLUSTER_FAULTS)

    def _poll_soon(self) -> None:
        if not self._scheduler_is_down:
            self._pause, self._poll_at = _SHORT_PAUSE / 2, min(self._poll_at, time.monotonic() + _SHORT_PAUSE)

    def _queue(self) -> dict[str, QueuedJob] | None:
        try:
            queue = scheduler.queue(names=self._job_names)
        except NoAnswer as error:
            if not self._scheduler_is_down:
                self.log_event(None, f"{error} The jobs go on, and it will be asked again.")
            queue = None
        self._scheduler_is_down = queue is None
        self._pause = min(2 * self._pause, self._slurm.poll)
        self._poll_at = time.monotonic() + self._pause
        return queue

    def _cancel(self, *jobs: QueuedJob) -> bool:
        with suppress(NoAnswer):
            scheduler.cancel_jobs(jobs)
            return True
        return False


def _cause(run: RunFolder, job_id: str | None, state: str | None) -> str:
    ending = f"job {job_id} ended as {state}" if state else f"job {job_id} left the queue"
    if state == "OUT_OF_MEMORY" or (state == "FAILED" and ran_out_of_memory(run)):
        return f"{ending}: {OUT_OF_MEMORY}"
    if state == "FAILED":
        with suppress(OSError, IndexError):
            return f"{ending}, and its log with: {run.log_file.read_text(errors='replace').splitlines()[-1]}"
    return ending
