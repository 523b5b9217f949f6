"""Run folders with made-up results."""

import copy
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.runs.files import append_lines, write_json
from orchestrator.runs.folder import RunFolder

HIGH, LOW = (0.80, 0.84, 0.82, 0.86), (0.30, 0.34, 0.32, 0.36)

_CONFIG = {
    "steps": 20,
    "data": {"name": "sums"},
    "reward": {"_target_": "Math"},
    "optim": {"lr": 1e-6},
    "sampling": {"max_tokens": 64},
    "eval": {"samples": 4, "temperature": 1.0, "max_tokens": None},
    "tracking": {"enabled": False},
}
CHOICES = {"algo": "grpo", "reward": "math", "model": "tiny", "data": "sums"}
RANDOM_REWARD: dict[str, Any] = {
    "settings": {"reward._target_": "Random", "reward.probability": 0.5},
    "choices": CHOICES | {"reward": "random"},
}


def write_run(
    path: Path,
    score: float | None,
    *,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    steps: int = 20,
    last_line: Mapping[str, Any] | None = None,
    response: str | None = None,
    **record: Any,
) -> RunFolder:
    """A run whose accuracy rises from 0.2 to `score`. With a `response`, it has per-problem results too."""
    folder = RunFolder(path)
    (path / "evals").mkdir(parents=True)
    config: dict[str, Any] = copy.deepcopy(_CONFIG) | {"seed": seed, "run_dir": str(path)}
    for key, value in (settings or {}).items():
        *parents, name = key.split(".")
        block = config
        for parent in parents:
            block = block.setdefault(parent, {})
        block[name] = value
    folder.write_config(config)
    rng = np.random.default_rng(zlib.crc32(path.name.encode()))
    lines: list[dict[str, Any]] = []
    for step in range(steps + 1):
        accuracy = 0.2 + ((score or 0) - 0.2) * 1.09 * step**2 / (step**2 + (0.3 * steps) ** 2 or 1)
        line = {"step": step, "eval/pass_at_1": accuracy + rng.normal(0, 0.01)}
        if step:
            line |= {"tokens/total": 1000 * step, "time/step": 0.5, "length/mean": 30 + rng.normal()}
            line |= {"reward/mean": accuracy + rng.normal(0, 0.03), "policy/entropy": float(np.log(2.9 - 2 * accuracy))}
        lines.append(line)
    lines[-1] |= {"eval/pass_at_1": score, **(last_line or {})}
    append_lines(
        folder.metrics_file, [line | ({} if score is not None else {"eval/pass_at_1": None}) for line in lines]
    )
    if response is not None:
        for step, share in {0: 0.2, steps: score or 0}.items():
            problems = [_problem(task, response, (rng.random(4) < share).tolist()) for task in range(20)]
            append_lines(folder.eval_file("validation", step), problems)
    write_json(path / "run.json", {"format_version": 1, "status": "finished", "choices": CHOICES} | record)
    return folder


def write_seeds(root: Path, name: str, scores: Sequence[float], **options: Any) -> None:
    for seed, score in enumerate(scores):
        write_run(root / f"{name}-{seed}", score, seed=seed, **options)


def write_study(root: Path, final: bool = True, **options: Any) -> None:
    """Five trials over two objectives, and the best trained again on three fresh seeds."""
    results = [(1e-6, 0.4, 20), (3.14159265e-6, 0.7, 40), (1e-5, 0.6, 30), (5e-5, 0.5, 45), (1e-4, 0.1, 50)]
    trials = []
    for number, (lr, score, length) in enumerate(results):
        params, state = {"optim.lr": lr}, "pruned" if number == 4 else "finished"
        write_run(root / f"trial-{number}", score, settings=params, swept=params, phase="tune", status=state)
        values = None if state == "pruned" else [score, length]
        trials.append({"number": number, "state": state, "values": values, "params": params, "reason": ""})
    for seed in (10, 11, 12) if final else ():
        params, test = {"optim.lr": results[1][0]}, {"test/pass_at_1": 0.5 + seed / 100}
        final_options: dict[str, Any] = {"last_line": test} | options
        write_run(root / f"final-{seed}", 0.7, seed=seed, settings=params, swept=params, phase="final", **final_options)
    objectives = [
        {"metric": "eval/pass_at_1", "direction": "maximize"},
        {"metric": "eval/length", "direction": "minimize"},
    ]
    results_by_name = {"objectives": objectives, "trials": trials, "pareto": [0, 1, 2], "best": 1}
    write_study_record(root, importances={"eval/pass_at_1": {"optim.lr": 0.8, "algo": 0.2}}, **results_by_name)


def write_study_record(root: Path, **fields: Any) -> None:
    record = {"format_version": 1, "kind": "study", "name": root.name, "status": "finished", "reason": ""}
    (root / "study.json").write_text(json.dumps(record | fields))


def _problem(task: int, response: str, verdicts: Sequence[bool]) -> dict[str, Any]:
    samples = [
        {"response": response, "final_answer": str(right), "correct": right, "tokens": 9, "stop_reason": "stop"}
        for right in verdicts
    ]
    category = "odd" if task % 2 else "even"
    return {
        "task_id": str(task),
        "prompt": f"{task} + 1?",
        "answer": str(task + 1),
        "category": category,
        "samples": samples,
    }
