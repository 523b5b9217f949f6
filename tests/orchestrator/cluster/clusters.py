"""A real SLURM cluster of the test's own, through `.ci/slurm-local`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.orchestrator.sweeps.projects import ROOT, Project

SLURM = ("hardware=slurm", "hardware.poll=2")


@dataclass
class Cluster:
    state: Path
    user: Project

    def ask(self, *words):
        ended = subprocess.run(list(map(str, words)), env=self.user.environment(), capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout.strip()

    def queue(self):
        """The state of each job that has not ended, by its id."""
        return dict(
            line.split() for line in self.ask("squeue", "--noheader", "--sort=i", "--format=%i %T").splitlines()
        )

    def submissions(self):
        """How many jobs the scheduler has accepted, by its own log."""
        return len(re.findall(r"_slurm_rpc_submit_batch_job: JobId=", self.log()))

    def log(self):
        return (self.state / "run" / "ctld.log").read_text()

    def controller(self):
        init = psutil.Process(int((self.state / "run" / "pid").read_text().split()[0]))
        return next(child for child in init.children() if child.name() == "slurmctld")

    def ranks(self, run):
        """The trainers of a run."""
        return [
            process
            for process in self.user.processes()
            if (words := process.info["cmdline"])[-1:] == ["work"] and str(run.path) in words and "srun" not in words[0]
        ]

    def preempt(self, node=None):
        """A job of the higher partition takes one node, or both, for a moment."""
        options = ("--partition=high", "--gpus-per-node=2", "--exclusive", "--output=/dev/null")
        self.ask("sbatch", *options, f"--nodelist={node}" if node else "--nodes=2", "--wrap=sleep 1")


@contextmanager
def running_cluster(user, *, accounting=False, conf="", login=None):
    """Without accounting there is no `sacct`. With a `login`, Baton runs as that user and not as root."""
    state, script = Path(tempfile.mkdtemp(prefix="slurm-", dir="/var/tmp")), ROOT / ".ci" / "slurm-local"
    settings = {"SLURM_LOCAL_DIR": str(state), "SLURM_LOCAL_ACCT": str(int(accounting)), "SLURM_LOCAL_CONF": conf}
    if login:
        state.chmod(0o755)
        settings["SLURM_LOCAL_SHOW"] = ":".join([sys.base_prefix, sys.prefix, str(ROOT), str(user.path)])
        user.program = (str(script), "as", login, *user.program)
        user.variables |= {"SLURM_LOCAL_DIR": str(state), "HOME": str(user.path)}
    try:
        started = subprocess.run([script, "up"], env=os.environ | settings, capture_output=True, text=True)
        if started.returncode:
            pytest.skip(f"SLURM cannot start here: {started.stderr.strip()}")
        user.variables |= {"SLURM_CONF": f"{state}/run/slurm.conf", "PATH": f"{state}/run/bin:{os.environ['PATH']}"}
        if login:
            shutil.chown(user.path, login)
        yield Cluster(state, user)
    finally:
        user.close()
        subprocess.run([script, "down"], env=os.environ | settings, capture_output=True)
        shutil.rmtree(state, ignore_errors=True)
