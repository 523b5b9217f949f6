"""One rank of the `eval` command: a model's answers to one split, and no training."""

import functools
import json
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from components.data import names
from components.data.base import Splits
from components.data.file import File
from components.data.images import as_cell
from components.data.names import plain_name
from components.engines.decoders import Unguided
from components.engines.native.engine import NativeEngine
from components.errors import ConfigError, DataError
from components.models.policy import Policy
from components.rewards.scoring.scorer import Scorer
from components.statistics.sampling import counts
from components.types import Episode, StopReason, Task
from components.types.needs import Key, Old
from orchestrator.config.job import Job
from orchestrator.console import labelled, near
from orchestrator.runs.files import json_lines, write_atomically
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.provenance import record_data, was_trained_on
from orchestrator.training import memory
from orchestrator.training.devices import claim_device
from orchestrator.training.display import Display
from orchestrator.training.engine_check import check_engine
from orchestrator.training.evaluation import Problem, eval_metrics, evaluate
from orchestrator.training.parts import Parts, loaded, other_model, starting_engine
from orchestrator.training.place import Place
from orchestrator.training.ranks import Ranks
from orchestrator.training.stop import Stop
from orchestrator.training.summary import fast_path_words, hardware_words, memory_words, model_words


def run(job: Job, splits: Splits, scorer: Scorer, folder: RunFolder, place: Place, stop: Stop) -> None:
    device = claim_device(job.hardware, place)
    job = replace(job, eval=replace(job.eval, kl=False))  # The model is its own start.
    split = _split(job)
    chosen = [*splits.test, *splits.validation, *splits.train] if split == "all" else getattr(splits, split)
    if not chosen:
        raise DataError(f"{job.data.describe()} has no {split} tasks. Set eval.split=all.")
    only = Splits([], [], chosen[: job.eval.problems], splits.notes if split != "all" else [])
    job, estimate = memory.fitted(job, only, place, device, "eval")
    messages = Display(0, quiet=place.rank > 0).notices()
    with messages, Ranks.joined(place, device, stop) as ranks, loaded(job, only, scorer, ranks, device) as parts:
        tasks, settings = parts.splits.test, job.eval
        ranks.from_leader(lambda: record_data(folder, [], {split: tasks}))
        parts.engine.sync(parts.policy, version=0)
        if any(reward.reads_policy for reward in scorer.rewards.values()):
            parts.sampler.read = functools.partial(_read_policy, parts.policy.place(device))
        check_engine(job, parts)
        if not isinstance(job.decoder, Unguided):
            parts = _steered(job, parts)
        display = Display(len(tasks), quiet=not ranks.leads)
        sampling = (
            f"{settings.samples} per task, up to {job.eval_max_tokens} tokens, temperature {settings.temperature:g}"
        )
        rows = [
            ("Model", model_words(job, parts, training=False)),
            ("Data", f"{job.data.describe()}: {len(tasks):,} tasks (eval.split={split})"),
            ("Samples", sampling),
            ("Hardware", hardware_words(job, parts)),
            ("Memory", memory_words(estimate)),
            ("Engine", job.engine.describe()),
            ("Fast path", fast_path_words(parts)),
            ("Folder", str(near(folder.path))),
        ]
        display.say(
            f"Evaluating, seed {job.seed}\n{labelled(rows + [('Note', note) for note in parts.splits.notes])}\n"
        )
        start = time.perf_counter()
        with display.shown():
            problems = evaluate(job, parts, folder, split, 0, tasks, lambda done: display.advance(done, "task", []))
        if ranks.leads and settings.keep:
            write_atomically(folder.path / "samples.jsonl", json_lines(_kept_samples(tasks, problems, settings.keep)))
        if ranks.leads and settings.profile:
            write_atomically(folder.profile_file, "".join(map(_profiled, tasks, problems)))
        if ranks.leads:
            metrics = eval_metrics("eval", problems, settings.samples) | {"time/eval": time.perf_counter() - start}
            write_atomically(folder.metrics_file, json_lines([{"step": 0, **metrics, **parts.sampler.take_spent()}]))


def _steered(job: Job, parts: Parts) -> Parts:
    def serve(path: str) -> NativeEngine:
        spec = other_model(job, parts, "the decoder's model", path)
        return starting_engine(Policy.load(spec, parts.policy.dtype, job.seed, savings=job.fast_path), parts)

    if not isinstance(parts.engine, NativeEngine):
        raise ConfigError("A guided decoder needs the logits, which vLLM keeps to itself. Set engine=native.")
    engine = job.decoder.around(parts.engine, serve, parts.prompts, parts.splits.test)
    return replace(parts, sampler=parts.sampler.on(engine))


def _kept_samples(tasks: Sequence[Task], problems: Sequence[Problem], keep: str) -> Iterator[dict[str, Any]]:
    """Rows for supervised training. One that was cut off would teach the model not to finish."""
    for task, problem in zip(tasks, problems, strict=True):
        whole = [
            each for each in problem["samples"] if each["stop_reason"] == StopReason.STOP and each["response"].strip()
        ]
        best = sorted((each for each in whole if each["reward"] is not None), key=lambda each: -each["reward"])[:1]
        kept = best if keep == "best" else [each for each in whole if each["correct"]]
        about = {"prompt": task.prompt, "answer": task.answer, "category": task.category} | _images(task)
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


@torch.no_grad()
def _read_policy(policy: Policy, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
    olds = [need for need in needs if isinstance(need, Old)]
    for episode in episodes:
        readings = policy.outputs([episode], [old.of for old in olds])
        episode.measured |= {old: readings[old.of].cpu().numpy() for old in olds}


def _split(job: Job) -> str:
    """By default the test split, or all of a lone file, unless Baton has trained this model on that very file."""
    if job.eval.split != "auto":
        return job.eval.split
    if not isinstance(job.data, File) or job.data.test_path:
        return "test"
    trained = RunFolder.around(Path(job.model.path))
    return "test" if trained and was_trained_on(trained, job.data.path) else "all"
