"""Time `compare` on 200 made-up runs of 1,000 steps, from the start of its process to the end.

python benchmarks/compare_speed.py DIR [VARIANTS]

The runs, about 900 MB, are written to DIR unless they are there already.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import yaml

from orchestrator.runs.files import append_lines
from orchestrator.runs.folder import RunFolder, Status

RUNS, STEPS, PROBLEMS, SAMPLES = 200, 1_000, 200, 8
OTHER_METRICS = [f"other/metric_{index}" for index in range(22)]  # With those below, as many as a real run has.
RESPONSE = "Add the tens, then add the ones, and carry where they pass nine. " * 15
PROGRAM = """
import sys
from orchestrator.commands.compare import main
main(sys.argv[1:])
assert "torch" not in sys.modules
"""


def write_run(folder: RunFolder, variant: int, seed: int) -> None:
    rng = np.random.default_rng([variant, seed])
    config = yaml.safe_load((Path(__file__).parents[1] / "conf/config.yaml").read_text())
    config["seed"], config["optim"]["lr"], config["tracking"]["enabled"] = seed, (variant + 1) / 1e6, False
    (folder.path / "evals").mkdir(parents=True)
    folder.write_config(config)
    steps = np.arange(STEPS + 1)
    accuracy = 0.2 + (0.4 + 0.001 * variant + 0.02 * rng.normal()) * steps**2 / (steps**2 + 300**2)
    lines = []
    for step, share, noise in zip(steps.tolist(), accuracy, rng.random((STEPS + 1, 26)).tolist(), strict=True):
        line = {"step": step, "tokens/total": 16_000 * step, "time/step": 2 + noise[0], "length/mean": 250 + noise[1]}
        line |= {"reward/mean": share + 0.1 * noise[2], "policy/entropy": np.log(2.5 - 2 * share) + 0.02 * noise[3]}
        if step % 10 == 0:
            line["eval/pass_at_1"] = rng.binomial(PROBLEMS * SAMPLES, share) / (PROBLEMS * SAMPLES)
        lines.append(line | dict(zip(OTHER_METRICS, noise[4:], strict=True)))
    append_lines(folder.metrics_file, lines)
    sample = {"response": RESPONSE, "final_answer": "1", "reward": 1.0, "tokens": 250, "stop_reason": "stop"}
    for step in (0, STEPS):  # The evaluations between these two are never opened.
        problems = [
            {"task_id": str(task), "prompt": f"Problem {task}", "answer": "1", "category": f"kind {task % 4}"}
            | {"samples": [sample | {"correct": correct} for correct in verdicts]}
            for task, verdicts in enumerate((rng.random((PROBLEMS, SAMPLES)) < accuracy[step]).tolist())
        ]
        append_lines(folder.eval_file("validation", step), problems)
    folder.set_status(Status.FINISHED)


if __name__ == "__main__":
    root, variants = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 40
    if not root.exists():
        for run in range(RUNS):
            write_run(RunFolder(root / f"{run:03d}"), run % variants, run // variants)
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", PROGRAM, str(root)], check=True)
    print(f"{time.perf_counter() - started:.1f} s")
