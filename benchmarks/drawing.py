"""What each curriculum costs a step on a million tasks: adjust, draw 512, observe, and the copy of its state."""

import copy
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from components.curricula.base import Curriculum
from components.engines.base import Decoding
from components.rollouts.base import StepPlan
from components.types import Episode, Group, Score, Task
from orchestrator.config import catalogue
from orchestrator.config.build import build
from orchestrator.config.compose import compose
from orchestrator.console import columns

TASKS, PROMPTS, SAMPLES, STEPS = 1_000_000, 512, 8, 30
PAIR = {"chosen": "a", "rejected": "b"}


class Instant:
    """Stands in for generation, which `greedy_failure` calls and which is no part of drawing."""

    def probe(self, requests):
        return [answered(request.task, 1) for request in requests]


def answered(task: Task, samples: int) -> Group:
    return Group(task, [Episode(task, score=Score(float(n < int(task.id) % 9))) for n in range(samples)])


def milliseconds(curriculum: Curriculum) -> list[float]:
    times = []
    for step in range(1, STEPS + 1):
        plan = StepPlan(step, PROMPTS, SAMPLES, Decoding(8), step, curriculum.draw, Instant(), (step - 1) / STEPS)
        start = time.perf_counter()
        curriculum.adjust(plan)
        tasks = curriculum.draw(PROMPTS)
        drawing = time.perf_counter() - start
        groups = [answered(task, SAMPLES) for task in tasks]
        advantages = [np.ones(1)] * (len(tasks) * SAMPLES)
        start = time.perf_counter()
        curriculum.observe(groups, advantages)
        copy.deepcopy(curriculum.state_dict())
        times.append((1000 * drawing, 1000 * (time.perf_counter() - start)))
    draws, rest = zip(*times, strict=True)
    return [statistics.median(draws), max(draws), statistics.median(rest)]


def main(history: Path) -> None:
    tasks = [Task(str(number), "", category=str(number % 10), columns=PAIR) for number in range(TASKS)]
    visits = ({"task_id": str(n), "attempts": 4, "correct": (n + m) % 5} for m in (0, 1) for n in range(TASKS // 10))
    history.write_text("".join(json.dumps(visit) + "\n" for visit in visits))
    table = [["curriculum", "draw, median ms", "slowest", "observe and save, median"]]
    for name in catalogue.groups()["curriculum"]:
        node = compose([f"curriculum={name}"]).config["curriculum"]
        curriculum = build(node | ({"history_path": str(history)} if "history_path" in node else {}))
        curriculum.start(tasks, 0)
        table.append([name, *(f"{value:.1f}" for value in milliseconds(curriculum))])
    print(columns(table))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "history.jsonl"))
