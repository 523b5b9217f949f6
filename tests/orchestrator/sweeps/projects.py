"""A user's working folder, and Baton started in it as a process of its own, which a test may kill."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import yaml

from orchestrator.runs.attempts import Attempts
from orchestrator.runs.folder import RunFolder

ROOT = Path(__file__).parents[3]
SMALL = (
    *("model=tiny", "data=toy", "data.problems=600", "tracking.enabled=false", "hardware.precision=float32"),
    *("batch.prompts=4", "batch.samples=4", "eval.problems=8", "verifier=exact"),
)
STEERED = (*SMALL, "reward=custom", "reward._target_=trial_reward.Steered")


@dataclass
class Project:
    path: Path
    variables: dict[str, str] = field(default_factory=dict)
    program: tuple[str, ...] = (sys.executable, str(ROOT / "run.py"))
    started: list[subprocess.Popen] = field(default_factory=list)

    def __post_init__(self):
        self.path.mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("trial_reward.py"), self.path)

    def environment(self):
        return os.environ | {"XDG_CONFIG_HOME": str(self.path / ".config")} | self.variables

    def start(self, *words):
        log = self.path / f"command_{len(self.started)}.log"
        with log.open("w") as output:
            command = [*self.program, *map(str, words)]
            process = subprocess.Popen(command, cwd=self.path, env=self.environment(), stdout=output, stderr=output)
        process.log = log
        self.started.append(process)
        return process

    def run(self, *words, code=0):
        return finish(self.start(*words), code)

    def sweep(self, name="search", **content):
        (self.path / f"{name}.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        return f"sweep={name}.yaml"

    def study(self, name):
        file = self.path / name / "study.json"
        return json.loads(file.read_text()) if file.exists() else {}

    def trials(self, name, *states):
        return [trial for trial in self.study(name).get("trials", []) if not states or trial["state"] in states]

    def runs(self, name):
        return RunFolder.find(self.path / name)

    def processes(self):
        """All that work in this folder: drivers, trainers, jobs and their children."""
        found = psutil.process_iter(["cwd", "cmdline", "status"])
        return [each for each in found if each.info["cwd"] == str(self.path) and each.info["status"] != "zombie"]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


def finish(process, code=0, seconds=600):
    """What the command printed."""
    process.wait(seconds)
    output = process.log.read_text()
    assert process.returncode == code, output
    assert "\nTraceback" not in f"\n{output}", output  # A rank that has lost another prints "[rank0]: Traceback".
    return output


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def step(run):
    lines = run.metrics()
    return lines[-1]["step"] if lines else 0


def starts(run):
    return Attempts.of(run.record()).starts if run.exists() else 0


def tear_last_line(file):
    """As a kill in the middle of a write leaves it."""
    text = file.read_bytes()
    file.write_bytes(text[: len(text) - len(text.splitlines()[-1]) // 2])
