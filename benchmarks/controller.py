"""The controller's own work in a step of 512 prompts × 16 samples × 4,096 tokens, on 8 simulated ranks.

It runs the real step with its health checks and the run folder's lines, and measures all steps but the first. No
evaluation or checkpoint is due. The reward is random, so nearly every episode is trained, and its small cost counts.
`simulated_ranks.py` says what takes the place of the ranks. Sending through gloo is not part of the time.
"""

import argparse
import gc
import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from benchmarks.simulated_ranks import Cluster, MadeUpEngineSpec
from components.types import Episode
from orchestrator.config.compose import compose
from orchestrator.config.job import Job, check
from orchestrator.console import columns
from orchestrator.controller.between_steps import BetweenSteps
from orchestrator.controller.display import Display
from orchestrator.controller.loop import Controller
from orchestrator.controller.training_run import assembled, training_setup
from orchestrator.runs.folder import RUN, RunFolder
from orchestrator.runs.formats import write_record

PROMPT_TOKENS = 128


@dataclass(frozen=True)
class Case:
    overrides: Sequence[str] = ()
    servers: bool = False
    prompts: int = 512
    samples: int = 16
    tokens: int = 4096
    """The mean length of a response."""
    steps: int = 2


CASES = {
    "sync": Case(),
    "async": Case(["rollout=async"], steps=4),  # Its steps differ in how much they have to generate.
    "async_servers": Case(["rollout=async"], servers=True, steps=3),
    "reference_4_updates": Case(["algo.beta=0.01", "batch.updates=4"]),
}


@dataclass(frozen=True)
class Figures:
    """What was measured in one step."""

    cpu_seconds: float
    """The controller's CPU time, without the simulated ranks'."""
    wall_seconds: float
    """The time that passed, which includes the simulated ranks' work."""
    messages: int
    trained_tokens: list[int]
    """By rank."""
    received_bytes: list[int]
    """By rank. Rank 0 needs no message."""
    tokens: int
    """In the step's episodes, their prompts included."""
    episode_bytes: int
    peak_bytes: int
    """How far the process's peak memory has risen since before the first step."""


def measure(case: Case, cluster: Cluster, scratch: Path) -> list[Figures]:
    """Take the case's steps, and return the figures of each."""
    job, folder = _job(case, scratch), RunFolder(scratch)
    write_record(scratch / RUN, {})
    splits = job.data.load()
    setup = training_setup(job, splits)
    job = setup.applied_to(job)
    with cluster.joined() as ranks, assembled(job, setup, splits, job.scorer(), ranks, folder) as (controller, saver):
        display = Display(job.steps)
        display.step = lambda step, metrics: None  # Its lines would stand between the table's.
        between_steps, memory_before = BetweenSteps(job, controller, saver, folder, display), _peak_memory()
        return [_measured_step(controller, between_steps, cluster, memory_before) for _ in range(case.steps)]


def _measured_step(controller: Controller, between_steps: BetweenSteps, cluster: Cluster, memory: int) -> Figures:
    cluster.messages = 0
    for rank in cluster.ranks:
        rank.trained_tokens = rank.received_bytes = 0
    cpu_start, wall_start = time.process_time() - cluster.cpu_seconds, time.perf_counter()
    completed = controller.step()
    between_steps.check_step()
    between_steps.close_step(lambda split, evaluate: None)
    cpu_end, wall_end = time.process_time() - cluster.cpu_seconds, time.perf_counter()
    episodes = [episode for group in completed.groups for episode in group.episodes]
    return Figures(
        cpu_end - cpu_start,
        wall_end - wall_start,
        cluster.messages,
        [rank.trained_tokens for rank in cluster.ranks],
        [rank.received_bytes for rank in cluster.ranks],
        sum(len(episode.token_ids) for episode in episodes),
        _bytes_held(episodes),
        _peak_memory() - memory,
    )


def _job(case: Case, scratch: Path) -> Job:
    questions = (f"{number}?".rjust(PROMPT_TOKENS, "q") for number in range(4 * case.prompts))
    data = scratch / "data.jsonl"
    data.write_text("".join(json.dumps({"question": question, "answer": "0"}) + "\n" for question in questions))
    overrides = [
        *("model=tiny", "hardware=cpu", "hardware.precision=float32", "reward=random", "verifier=none"),
        *("data=file", f"data.path={data}", "data.validation_size=0", "data.test_size=0"),
        *("steps=1000", "eval.every=0", "checkpoint.every=0", "batch.max_tokens=16384"),
        *(f"batch.prompts={case.prompts}", f"batch.samples={case.samples}", f"sampling.max_tokens={2 * case.tokens}"),
    ]
    return replace(check(compose([*overrides, *case.overrides]).config), engine=MadeUpEngineSpec(case.servers))


def _bytes_held(episodes: Sequence[Episode]) -> int:
    """The size of every object that the episodes refer to: arrays, text, scores, tasks and what was measured."""
    seen: set[int] = set()
    total, unvisited = 0, list[object](episodes)
    while unvisited:
        item = unvisited.pop()
        if id(item) in seen or isinstance(item, type | ModuleType) or callable(item):
            continue
        seen.add(id(item))
        total += sys.getsizeof(item)
        # The garbage collector does not know of the buffer that a NumPy array is a view of.
        unvisited += [*gc.get_referents(item), getattr(item, "base", None)]
    return total


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _row(name: str, case: Case) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        steps = measure(case, Cluster(case.tokens), Path(scratch))[1:]
    figures = steps[-1]
    shares = [tokens / sum(figures.trained_tokens) for tokens in figures.trained_tokens]
    return [
        name,
        str(case.prompts),
        f"{statistics.fmean(step.cpu_seconds for step in steps):.2f}",
        f"{max(step.cpu_seconds for step in steps):.2f}",
        f"{statistics.fmean(step.wall_seconds for step in steps):.1f}",
        f"{statistics.fmean(step.messages for step in steps):,.0f}",
        f"{min(shares):.1%} to {max(shares):.1%}",
        f"{max(figures.received_bytes) / 1e6:.0f}",
        f"{figures.episode_bytes / figures.tokens:.1f}",
        f"{figures.peak_bytes / 1e9:.2f}",
        f"{figures.peak_bytes / figures.tokens:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--prompts", nargs="+", type=int, default=[128, 256, 512], help="a row for each number")
    options = parser.parse_args()
    times = ["case", "prompts", "controller CPU s", "slowest", "wall s", "messages"]
    table = [[*times, "a rank's tokens", "MB to a rank", "episode B/token", "peak GB", "peak B/token"]]
    for name in options.only:
        for prompts in options.prompts:
            # Each row has a process of its own, and so its own peak memory.
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                table.append(process.submit(_row, name, replace(CASES[name], prompts=prompts)).result())
            print(f"{name}, {prompts} prompts: {table[-1][2]} s", file=sys.stderr)
    print(columns(table))


if __name__ == "__main__":
    main()
