"""Whether training with a calculator beats the same training without it, on products of three-digit numbers.

    python benchmarks/tool_use.py tiny [SEED...]
    python benchmarks/tool_use.py smollm2

A random model never hits on a call, so with `tiny` both arms start from one supervised warm start, in which half
of the replies call the calculator and the rest answer directly. SmolLM2 starts as it is, after two solved examples.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from components.data.arithmetic import Arithmetic
from components.types import Task
from orchestrator.console import columns
from orchestrator.runs.folder import RunFolder

RUN = Path(__file__).resolve().parents[1] / "run.py"
COMMON = ["hardware=cpu", "tracking.enabled=false", "checkpoint.every=0"]
SHORT_TAGS = [
    *("env=calculator", "env.usage=null", "env.examples=[]", "env.answer=any"),
    *("env.tags.calculator=['[',']']", "env.result='{result};'"),
]
WARM_START = ["algo=sft", "steps=800", "batch.prompts=24", "optim.lr=1e-2", "optim.schedule=cosine", "eval.every=0"]
TINY_RL = ["reward=exact", "steps=30", "batch.prompts=16", "batch.samples=8", "optim.lr=3e-4", "eval.every=30"]
SMOLLM2_RL = ["steps=8", "batch.prompts=4", "batch.samples=8", "eval.every=8", "eval.problems=64"]
EXAMPLES = [("What is 412 * 57?", "The answer is 23484."), ("What is 9051 - 768?", "The answer is 8283.")]

Row = dict[str, Any]


def train(folder: Path, *overrides: str) -> tuple[RunFolder, float]:
    start = time.monotonic()
    subprocess.run([sys.executable, RUN, *COMMON, *overrides, f"run_dir={folder}"], check=True, stdout=sys.stderr)
    return RunFolder(folder), time.monotonic() - start


def written(file: Path, rows: Iterable[Row]) -> Path:
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def as_files(folder: Path, train: Sequence[Task], held_out: Sequence[Task], prompt: Callable[[Task], Any]) -> list[str]:
    files = [
        written(folder / name, ({"prompt": prompt(task), "answer": task.answer} for task in tasks))
        for name, tasks in (("train.jsonl", train), ("validation.jsonl", held_out))
    ]
    return ["data=file", f"data.path={files[0]}", f"data.validation_path={files[1]}", "data.test_size=0"]


def compact(task: Task) -> str:
    return task.prompt_text.replace(" ", "")


def demonstrations(tasks: Sequence[Task]) -> Iterable[Row]:
    """A call and the answer after its result are two rows, so that the result is read and not trained on."""
    for place, task in enumerate(tasks):
        prompt = compact(task)
        if place % 2:
            yield {"prompt": prompt, "answer": task.answer}
        else:
            call = f"[{prompt.removesuffix('=')}]"
            yield {"prompt": prompt, "answer": call}
            yield {"prompt": f"{prompt}{call}{task.answer};", "answer": task.answer}


def summary(seed: int, arm: str, run: RunFolder, seconds: float) -> list[str]:
    """Calls are those of the training episodes, in the first step and in the last three."""
    accuracy = [line["eval/pass_at_1"] for line in run.metrics() if "eval/pass_at_1" in line]
    calls = [line["env/calls"] for line in run.metrics() if "env/calls" in line]
    called = f"{calls[0]:.2f} to {fmean(calls[-3:]):.2f}" if calls else ""
    return [str(seed), arm, f"{accuracy[0]:.1%} to {accuracy[-1]:.1%}", called, f"{seconds:.0f}"]


def tiny(folder: Path, seeds: Sequence[int]) -> Iterable[list[str]]:
    splits = Arithmetic(["multiply"], 100, 999, template="{expression}=", max_problems=20_000).load()
    data = as_files(folder, splits.train, splits.validation, compact)
    shown = written(folder / "shown.jsonl", demonstrations(splits.train))
    for seed in seeds:
        common = ["model=tiny", f"seed={seed}", "sampling.max_tokens=24"]
        warm, seconds = train(folder / f"warm_{seed}", *common, *WARM_START, "data=file", f"data.path={shown}")
        yield [str(seed), "warm start", "", "", f"{seconds:.0f}"]
        for arm, env in (("calculator", SHORT_TAGS), ("none", [])):
            run = train(folder / f"{arm}_{seed}", *common, *TINY_RL, *data, *env, f"model.path={warm.model_dir}")
            yield summary(seed, arm, *run)


def smollm2(folder: Path, seeds: Sequence[int]) -> Iterable[list[str]]:
    def after_examples(task: Task) -> list[Row]:
        texts = [*(text for example in EXAMPLES for text in example), task.prompt]
        return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]

    splits = Arithmetic(["multiply"], 100, 999, max_problems=4000).load()  # data=products
    without = as_files(folder, splits.train, splits.validation, after_examples)
    for seed in seeds:
        for arm, words in (("calculator", ["env=calculator"]), ("none", without)):
            run = train(folder / f"{arm}_{seed}", *SMOLLM2_RL, *words, f"seed={seed}", "sampling.max_tokens=48")
            yield summary(seed, arm, *run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=["tiny", "smollm2"])
    parser.add_argument("seeds", nargs="*", type=int)
    parser.add_argument("--keep", type=Path, help="an existing folder for the runs")
    options = parser.parse_args()
    measure, seeds = (tiny, [0, 1, 2]) if options.model == "tiny" else (smollm2, [0])
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(measure((options.keep or Path(scratch)).absolute(), options.seeds or seeds))
    print(columns([["seed", "tool", "held-out accuracy", "calls per episode", "seconds"], *rows]))


if __name__ == "__main__":
    main()
