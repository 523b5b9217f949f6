"""One whole GRPO step (generate, score, update) in Baton and in TRL's GRPOTrainer, on the same work.

    pip install -e ".[bench]" && python benchmarks/step_time.py

Both sides get the same model, prompts, lengths, reward function, bfloat16 computation and AdamW. Each runs in a
process of its own, in turns, and each run's first step is dropped as warm-up. Keep the machine otherwise idle.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.console import columns
from orchestrator.runs.folder import RunFolder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS, SAMPLES, TOKENS = 8, 8, 32
LR = 1e-6
"""Low, so that the responses stay like the starting model's, on both sides."""


def baton_steps(options: argparse.Namespace) -> dict[str, Any]:
    from orchestrator.launch import launch

    overrides = (
        f"model.path={MODEL} data=file data.validation_size=0 data.test_size=0 reward={options.reward} "
        f"steps={options.steps + 1} batch.prompts={PROMPTS} batch.samples={SAMPLES} sampling.max_tokens={TOKENS} "
        f"optim.lr={LR} eval.every=0 checkpoint.every=0 tracking.enabled=false hardware=cpu hardware.precision=bfloat16"
    )
    folder = RunFolder(Path(tempfile.mkdtemp(dir=options.scratch)))
    launch(compose([*overrides.split(), f"data.path={options.scratch / 'tasks.jsonl'}"]), path=folder.path)
    names = {"seconds": "time/step", "generated": "tokens/generated", "trained": "tokens/trained"}
    return {name: [line[metric] for line in folder.metrics()[2:]] for name, metric in names.items()}


def trl_steps(options: argparse.Namespace) -> dict[str, Any]:
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    from components.types import Episode, Task

    scorer = check(compose([f"reward={options.reward}"]).config).scorer()
    generated: list[int] = []
    ends: list[float] = []

    def reward(completions: Any, completion_ids: Any, question: Any, answer: Any, **unused: Any) -> list[float | None]:
        generated.append(sum(map(len, completion_ids)))
        rows = enumerate(zip(question, answer, completions, strict=True), start=len(generated) * len(answer))
        episodes = [
            Episode(Task(text, text, truth), seed, response=said[0]["content"]) for seed, (text, truth, said) in rows
        ]
        scorer.score(episodes)
        return [episode.score.reward for episode in episodes]

    class Clock(TrainerCallback):
        def on_step_end(self, *arguments: Any, **unused: Any) -> None:
            ends.append(time.perf_counter())

    rows = [json.loads(line) for line in (options.scratch / "tasks.jsonl").read_text().splitlines()]
    chats = [row | {"prompt": [{"role": "user", "content": row["question"]}]} for row in rows]
    settings = GRPOConfig(
        output_dir=str(options.scratch / "trl"),
        max_steps=options.steps + 1,
        num_generations=SAMPLES,
        max_completion_length=TOKENS,
        per_device_train_batch_size=options.trl_micro_batch,
        gradient_accumulation_steps=PROMPTS * SAMPLES // options.trl_micro_batch,
        loss_type="grpo",
        learning_rate=LR,
        use_cpu=True,
        bf16=True,
        gradient_checkpointing=False,
        model_init_kwargs={"dtype": options.trl_weights},
        save_strategy="no",
        report_to=[],
    )
    GRPOTrainer(MODEL, reward, settings, Dataset.from_list(chats), callbacks=[Clock()]).train()
    seconds = [end - start for start, end in itertools.pairwise(ends)]
    return {"seconds": seconds, "generated": generated[1:], "trained": generated[1:]}


SIDES = {"Baton": baton_steps, "TRL": trl_steps}


def run_side(side: str, scratch: Path) -> dict[str, Any]:
    """The side's figures, with the peak resident memory of its process."""
    with (scratch / "log").open("w") as log:
        command = [sys.executable, __file__, *sys.argv[1:], "--side", side, "--scratch", str(scratch)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=log, stderr=log).pid, 0)
    if status:
        sys.exit(f"{side} failed:\n{(scratch / 'log').read_text()[-3000:]}")
    return json.loads((scratch / "result.json").read_text()) | {"memory": [usage.ru_maxrss * 1024 / 1e9]}


def compare(options: argparse.Namespace, scratch: Path) -> None:
    tasks = check(compose(["data=arithmetic"]).config).data.load().validation[:PROMPTS]
    rows = [{"question": task.prompt, "answer": task.answer} for task in tasks]
    (scratch / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    results: dict[str, dict[str, list[float]]] = {side: {} for side in SIDES}
    for _ in range(options.rounds):
        for side, figures in results.items():
            for name, values in run_side(side, scratch).items():
                figures.setdefault(name, []).extend(values)
    table = [["", "median s/step", "range", "tokens generated", "tokens trained", "peak GB"]]
    for side, figures in results.items():
        seconds = figures["seconds"]
        tokens = [f"{statistics.fmean(figures[name]):.0f}" for name in ("generated", "trained")]
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        table.append([side, f"{statistics.median(seconds):.1f}", spread, *tokens, f"{max(figures['memory']):.2f}"])
    speedup = statistics.median(results["TRL"]["seconds"]) / statistics.median(results["Baton"]["seconds"])
    print(f"{PROMPTS} prompts × {SAMPLES} samples × {TOKENS} tokens, reward={options.reward}")
    print(f"{columns(table)}\nBaton is {speedup:.1f} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reward", default="math", help="with random, nearly every group trains")
    parser.add_argument("--steps", type=int, default=2, help="timed steps in each run")
    parser.add_argument("--rounds", type=int, default=2, help="runs of each side")
    parser.add_argument("--trl-micro-batch", type=int, default=16)
    parser.add_argument("--trl-weights", default="bfloat16", help="bfloat16 takes less memory than float32")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        (options.scratch / "result.json").write_text(json.dumps(SIDES[options.side](options)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        compare(options, Path(scratch))


if __name__ == "__main__":
    main()
