"""One rank of the `eval` command: a model's answers to one split, and no training."""

import time
from pathlib import Path

from components.data.base import Splits
from components.data.file import File
from components.errors import DataError
from components.rewards.scorer import Scorer
from orchestrator.config.job import Job
from orchestrator.console import labelled, near
from orchestrator.runs.files import json_lines, write_atomically
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.provenance import record_data
from orchestrator.training.devices import claim_device
from orchestrator.training.display import Display
from orchestrator.training.evaluation import eval_metrics, evaluate
from orchestrator.training.parts import loaded
from orchestrator.training.place import Place
from orchestrator.training.ranks import Ranks
from orchestrator.training.stop import Stop
from orchestrator.training.summary import fast_path_words, hardware_words, model_words


def run(job: Job, splits: Splits, scorer: Scorer, folder: RunFolder, place: Place, stop: Stop) -> None:
    device = claim_device(job.hardware, place)
    split = _split(job)
    chosen = [*splits.test, *splits.validation, *splits.train] if split == "all" else getattr(splits, split)
    if not chosen:
        raise DataError(f"{job.data.describe()} has no {split} tasks. Set eval.split=all.")
    only = Splits([], [], chosen[: job.eval.problems], splits.notes if split != "all" else [])
    with Ranks.joined(place, device, stop) as ranks, loaded(job, only, scorer, ranks, device) as parts:
        tasks, settings = parts.splits.test, job.eval
        ranks.from_leader(lambda: record_data(folder, [], {split: tasks}))
        parts.engine.sync(parts.policy, version=0)
        display = Display(len(tasks), quiet=not ranks.leads)
        sampling = (
            f"{settings.samples} per task, up to {job.eval_max_tokens} tokens, temperature {settings.temperature:g}"
        )
        rows = [
            ("Model", model_words(job, parts, training=False)),
            ("Data", f"{job.data.describe()}: {len(tasks):,} tasks (eval.split={split})"),
            ("Samples", sampling),
            ("Hardware", hardware_words(job, parts)),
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
        if ranks.leads:
            metrics = eval_metrics("eval", problems, settings.samples) | {"time/eval": time.perf_counter() - start}
            write_atomically(folder.metrics_file, json_lines([{"step": 0} | metrics]))


def _split(job: Job) -> str:
    """By default the test split, or all of a lone file, unless Baton has trained this model on that very file."""
    if job.eval.split != "auto":
        return job.eval.split
    if not isinstance(job.data, File) or job.data.test_path:
        return "test"
    trained = RunFolder.around(Path(job.model.path))
    return "test" if trained and trained.config()["data"].get("path") == job.data.path else "all"
