"""Supervised and preference steps beside TRL: one pass over the same rows, so no cached reference is read again."""

import itertools
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

from benchmarks.gsm8k_pairs import pairs
from benchmarks.speed import baton_side, workloads
from benchmarks.speed.setting import Setting, spread
from orchestrator.console import columns

_ROWS = {"sft": 16, "dpo": 8}
_STEPS = {False: 2, True: 20}
_TRL_MICRO_BATCHES = {False: (1, 4), True: (8,)}
"""On a CPU small ones waste less on padding, and large ones have larger products. TRL's best is shown."""


def show(setting: Setting) -> None:
    source = Path(os.environ.get("BATON_TEST_DATA", ""), "gsm8k")
    if not source.is_dir():
        print("The offline table needs BATON_TEST_DATA to name a folder with gsm8k/.")
        return
    solved = map(json.loads, (source / "train.jsonl").read_text().splitlines())
    rows = {
        "sft": [{"prompt": row["question"], "completion": row["answer"]} for row in solved],
        "dpo": pairs(source / "example_model_solutions.jsonl"),
    }
    table = [["method", "rows a step", "Baton s/step", "TRL s/step", "speed", "TRL's micro-batch", "peak GB"]]
    for method in (method for method in _ROWS if method in (setting.only or _ROWS)):
        chosen = rows[method][: _ROWS[method] * _STEPS[setting.gpu]]
        _file(setting, method).write_text("".join(json.dumps(row) + "\n" for row in chosen))
        ours, theirs = [], {size: list[dict[str, Any]]() for size in _TRL_MICRO_BATCHES[setting.gpu]}
        for _ in range(setting.rounds):
            ours.append(setting.call("offline:baton", method=method))
            for size, runs in theirs.items():
                runs.append(setting.call("offline:trl", method=method, micro_batch=size))
        size = min(theirs, key=lambda size: statistics.median(run["seconds"] for run in theirs[size]))
        seconds = [[run["seconds"] for run in side] for side in (ours, theirs[size])]
        speed = statistics.median(seconds[1]) / statistics.median(seconds[0])
        peaks = f"{ours[0]['peak_gb']:.2f} / {theirs[size][0]['peak_gb']:.2f}"
        table.append([method, str(_ROWS[method]), *map(spread, seconds), f"{speed:.2f}×", str(size), peaks])
    print(f"Training on GSM8K's responses: the median and range of each run's mean\n{columns(table)}")


def _file(setting: Setting, method: str) -> Path:
    return Path(setting.folder, f"{method}.jsonl")


def baton(shared: dict[str, Any], method: str) -> dict[str, Any]:
    setting, watched = Setting(**shared), baton_side.Watched
    words = [*setting.overrides(engine="native"), f"algo={method}", f"batch.prompts={_ROWS[method]}", "eval.every=0"]
    words += ["data=file", f"data.path={_file(setting, method)}", "data.validation_size=0", "data.test_size=0"]
    words += ["sampling.max_tokens=1024", f"optim.lr={workloads.LR}"]
    lines = baton_side.train(words, setting.folder, lambda run: len(watched.batches) == _STEPS[setting.gpu]).metrics()
    assert not any(line.get("data/too_long") for line in lines)
    return {"seconds": statistics.fmean(end - start for start, end in itertools.pairwise(watched.starts))}


def trl(shared: dict[str, Any], method: str, micro_batch: int) -> dict[str, Any]:
    import torch
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

    setting, times = Setting(**shared), []

    class Clock(TrainerCallback):
        def on_step_begin(self, *arguments: Any, **unused: Any) -> None:
            times.append(time.perf_counter())

        def on_step_end(self, *arguments: Any, **unused: Any) -> None:
            if setting.gpu:
                torch.cuda.synchronize()
            times[-1] = time.perf_counter() - times[-1]

    rows = [
        {name: [{"role": "user" if name == "prompt" else "assistant", "content": text}] for name, text in row.items()}
        for row in map(json.loads, _file(setting, method).read_text().splitlines())
    ]
    trainer, config = {"sft": (SFTTrainer, SFTConfig), "dpo": (DPOTrainer, DPOConfig)}[method]
    settings = config(
        output_dir=str(Path(setting.folder) / "trl"),
        num_train_epochs=1,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=_ROWS[method] // micro_batch,
        learning_rate=workloads.LR,
        use_cpu=not setting.gpu,
        bf16=setting.precision == "bfloat16",
        gradient_checkpointing=False,
        model_init_kwargs={"dtype": setting.precision},
        save_strategy="no",
        report_to=[],
    )
    trainer(setting.model, args=settings, train_dataset=Dataset.from_list(rows), callbacks=[Clock()]).train()
    return {"seconds": statistics.fmean(times)}
