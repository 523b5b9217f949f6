"""The `eval` command in the controller: a model's answers to one split, and no training."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from components.data import names
from components.data.base import Splits
from components.data.images import as_cell
from components.data.names import plain_name
from components.errors import DataError
from components.rewards.scoring.scorer import Scorer
from components.statistics.sampling import counts
from components.types import POLICY, StopReason, Task, model_key
from orchestrator.config.job import Job
from orchestrator.console import labelled, near
from orchestrator.controller import memory
from orchestrator.controller.display import Display
from orchestrator.controller.engine_check import check_engine
from orchestrator.controller.evaluation import Problem, eval_metrics, evaluate, evaluate_set
from orchestrator.controller.roles import require_same_tokenizer
from orchestrator.controller.runtime import Runtime, started
from orchestrator.controller.summary import fast_path_words, hardware_words, memory_words, model_words
from orchestrator.planning.estimate import Estimate
from orchestrator.runs.files import json_lines, write_atomically
from orchestrator.runs.folder import SET_PREFIX, RunFolder
from orchestrator.runs.provenance import record_data, was_trained_on
from orchestrator.stopping.stop import Stop
from orchestrator.trainer.devices import claim_device
from orchestrator.trainer.engines import GUIDED
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.setup import Setup


def run(job: Job, splits: Splits, scorer: Scorer, folder: RunFolder, layout: RankLayout, stop: Stop) -> str:
    device, split = claim_device(job.hardware, layout), _split(job)
    chosen = [*splits.test, *splits.validation, *splits.train] if split == "all" else getattr(splits, split)
    if not chosen:
        raise DataError(f"{job.data.describe()} has no {split} tasks. Set eval.split=all.")
    only = Splits([], [], chosen[: job.eval.problems], splits.notes if split != "all" else [], splits.sets)
    reads_policy = any(reward.reads_policy for reward in scorer.rewards.values())
    setup = Setup(
        trains=False, generates=True, model_path=job.model.path, reads_policy=reads_policy, has_images=splits.has_images
    )
    estimate = memory.estimate(setup.applied_to(job), only, layout, device, "eval")
    if estimate and estimate.engine != job.engine:
        setup = replace(setup, engine=estimate.engine)
    job = setup.applied_to(job)
    with (
        Display(0).notices(),
        Ranks.joined(layout, device, stop) as ranks,
        started(job, setup, only, scorer, ranks) as runtime,
    ):
        tasks = runtime.splits.test
        record_data(folder, [], {split: tasks} | {SET_PREFIX + name: own for name, own in runtime.splits.sets.items()})
        check_engine(job, setup, runtime, step=0)
        if job.decoder.searches:
            runtime = replace(runtime, sampler=replace(runtime.sampler, search=job.decoder))
        if job.decoder.changes_logits:
            for role in job.decoder.roles:
                require_same_tokenizer(runtime.trainer, model_key(role), POLICY)
            every_task = [*tasks, *(task for own in runtime.splits.sets.values() for task in own)]
            runtime.trainer.engines.add_guided([task.to_plain() for task in every_task])
            runtime = replace(runtime, sampler=replace(runtime.sampler, engine=GUIDED))
        display = Display(len(tasks))
        display.say(_summary(job, runtime, folder, split, estimate))
        start = time.perf_counter()
        with display.shown(), stop.interruptible():
            problems = evaluate(job, runtime, folder, split, 0, tasks, lambda done: display.advance(done, "task", []))
            metrics = eval_metrics("eval", problems, job.eval.samples)
            for name in runtime.splits.sets:
                metrics |= evaluate_set(job, runtime, folder, name, 0)
        metrics["time/eval"] = time.perf_counter() - start
        metrics |= runtime.sampler.scoring.take_judge_tokens()
    if job.eval.keep:
        write_atomically(folder.path / "samples.jsonl", json_lines(_kept_samples(tasks, problems, job.eval.keep)))
    if job.eval.profile:
        write_atomically(folder.profile_file, "".join(map(_profiled, tasks, problems)))
    write_atomically(folder.metrics_file, json_lines([{"step": 0, **metrics}]))
    if job.logger:
        from orchestrator.controller.loggers.feed import catch_up_loggers  # It imports Lightning, which is slow.

        catch_up_loggers(job.logger, folder, stop)
    return ""


def _summary(job: Job, runtime: Runtime, folder: RunFolder, split: str, estimate: Estimate | None) -> str:
    sampling = f"{job.eval.samples} per task, up to {job.eval_max_tokens} tokens, temperature {job.eval.temperature:g}"
    rows = [
        ("Model", model_words(job, runtime, training=False)),
        ("Data", f"{job.data.describe()}: {len(runtime.splits.test):,} tasks (eval.split={split})"),
        ("Samples", sampling),
        ("Hardware", hardware_words(job, runtime)),
        ("Memory", memory_words(estimate)),
        ("Engine", job.engine.describe()),
        ("Fast path", fast_path_words(job, runtime)),
        ("Folder", str(near(folder.path))),
        *(("Note", note) for note in runtime.splits.notes),
    ]
    return f"Evaluating, seed {job.seed}\n{labelled(rows)}\n"


def _kept_samples(tasks: Sequence[Task], problems: Sequence[Problem], keep: str) -> Iterator[dict[str, Any]]:
    """Rows for supervised training. One that was cut off would teach the model not to finish."""
    for task, problem in zip(tasks, problems, strict=True):
        whole = [
            each for each in problem["samples"] if each["stop_reason"] == StopReason.STOP and each["response"].strip()
        ]
        best = sorted((each for each in whole if each["reward"] is not None), key=lambda each: -each["reward"])[:1]
        kept = best if keep == "best" else [each for each in whole if each["correct"]]
        about: dict[str, Any] = {"prompt": task.prompt, "answer": task.answer, "category": task.category}
        about |= {"tools": task.tools or None, **_images(task)}
        for response in dict.fromkeys(each["response"] for each in kept):
            yield {name: value for name, value in about.items() if value is not None} | {"completion": response}


def _images(task: Task) -> dict[str, list[str]]:
    return {"images": [as_cell(picture) for picture in task.images]} if task.images else {}


def _profiled(task: Task, problem: Problem) -> str:
    """A line that `data=file` reads as the same task."""
    attempts, correct = counts(problem)
    own = {"prompt": task.prompt, "answer": task.answer, "solution": task.solution, "category": task.category}
    known = {name: value for name, value in own.items() if value is not None} | _images(task)
    rivals = {name for tiers in (names.PROMPT[:1], names.ANSWER[:1]) for tier in tiers for name in tier}
    others = {f"original_{name}" if plain_name(name) in rivals else name: value for name, value in task.columns.items()}
    rate = correct / attempts if attempts else 0.0
    row = others | known | {"attempts": attempts, "pass_rate": rate, "difficulty": 1 - rate}
    return json.dumps(row, ensure_ascii=False, default=str) + "\n"


def _split(job: Job) -> str:
    """By default the test split, or all of a lone file, unless Baton has trained this model on that very file."""
    if job.eval.split != "auto":
        return job.eval.split
    if not job.data.has_one_file:
        return "test"
    trained = RunFolder.around(Path(job.model.path))
    return "test" if trained and was_trained_on(trained, getattr(job.data, "path", None)) else "all"
