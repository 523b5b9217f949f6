"""Evaluating the weights that the engine serves, keeping every sample, in a way that can be interrupted."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from components.data.images import thumbnail_url
from components.engines.base import Decoding
from components.rollouts.base import GroupRequest
from components.statistics.sampling import pass_at_k
from components.statistics.selectors import calibration
from components.types import CUT_OFF, Episode, Group, Task
from components.types.needs import Need
from components.utils.seeds import derive_seed, seed_global_generators
from orchestrator.config.settings import Settings
from orchestrator.controller.conversation import conversation
from orchestrator.controller.metrics import Metrics, dialogue_facts, mean, mean_facts
from orchestrator.controller.runtime import Runtime
from orchestrator.runs.files import json_lines, read_lines, write_atomically
from orchestrator.runs.folder import SET_PREFIX, RunFolder

Problem = dict[str, Any]
"""A line of an `evals/` file."""

_MOST_CATEGORIES, _MOST_WITH_IMAGES = 20, 64
_EPISODES_AT_ONCE = 256
"""For each rank. This much work is lost at most when an evaluation is interrupted."""


def evaluate(
    run_settings: Settings,
    runtime: Runtime,
    folder: RunFolder,
    split: str,
    step: int,
    tasks: Sequence[Task],
    report: Callable[[int], None] = lambda done: None,
) -> list[Problem]:
    """Results already in the folder for this step are kept. `report` hears how many problems are done."""
    settings, seed, sampler = run_settings.eval, run_settings.seed, runtime.sampler
    decoding = Decoding(run_settings.eval_max_tokens, settings.temperature, settings.top_p, settings.top_k)
    file = folder.eval_file(split, step)
    pieces = file.with_name(f".{file.stem}.pieces")
    problems = _stored(file, pieces)
    repeats = [_repeats(task, split, settings.temperature) for task in tasks]
    samples = [settings.samples * count for count in repeats]
    at_once = max(1, _EPISODES_AT_ONCE * runtime.trainer.ranks.size // max(samples, default=1))
    while (done := len(problems)) < len(tasks):
        report(done)
        seed_global_generators(seed, "eval", split, step, done, 0)
        requests = [
            GroupRequest(
                task, [derive_seed(seed, "eval", split, step, slot, n) for n in range(samples[slot])], decoding
            )
            for slot, task in enumerate(tasks[done : done + at_once], start=done)
        ]
        sampler.take_probe_tokens()
        groups = sampler.sample(requests)
        tried = sampler.take_probe_tokens() / sum(len(group.episodes) for group in groups)
        if settings.kl:
            sampler.measure([episode for group in groups for episode in group.episodes], [Need.START])
        searched = {"search_tokens": tried} if sampler.search else {}
        problems += (_problem(group, slot, repeats[slot]) | searched for slot, group in enumerate(groups, start=done))
        with runtime.trainer.ranks.stop.deferred():
            pieces.mkdir(parents=True, exist_ok=True)
            write_atomically(pieces / f"{done:09d}.jsonl", json_lines(problems[done:]))
    report(len(problems))
    with runtime.trainer.ranks.stop.deferred():
        if pieces.exists():
            write_atomically(file, json_lines(problems))
            shutil.rmtree(pieces)
    runtime.stopwatch.take()  # This was no part of a training step.
    return problems


def evaluate_set(settings: Settings, runtime: Runtime, folder: RunFolder, name: str, step: int) -> Metrics:
    """The metrics of one of `eval.sets`."""
    samples = settings.eval.sets[name].samples or settings.eval.samples
    own = replace(settings, eval=replace(settings.eval, samples=samples))
    problems = evaluate(own, runtime, folder, SET_PREFIX + name, step, runtime.splits.sets[name])
    return eval_metrics(f"eval/{name}", problems, samples)


def _repeats(task: Task, split: str, temperature: float) -> int:
    """A file for evaluation repeats a row to have it sampled that often, as verl's do for avg@32.

    A training file repeats rows for other reasons, and greedy decoding would give the same response each time.
    """
    return 1 if temperature == 0 or (task.held_out and split != "all") else task.repeats


def eval_metrics(prefix: str, problems: Sequence[Problem], samples: int) -> Metrics:
    everything = [sample for problem in problems for sample in problem["samples"]]
    verdicts = [[each["correct"] for each in problem["samples"] if each["correct"] is not None] for problem in problems]
    calibrated = calibration(problems)
    optional = {name: mean(sample.get(name) for sample in everything) for name in ("watch", "kl")}
    optional |= {"ece": calibrated["ece"], "brier": calibrated["brier"]["value"]} if calibrated else {}
    optional |= {f"env_{name}": value for name, value in mean_facts(each.get("env", {}) for each in everything).items()}
    optional["search_tokens"] = mean(problem.get("search_tokens") for problem in problems)
    categories = sorted({problem["category"] for problem in problems} - {None})
    if 1 < len(categories) <= _MOST_CATEGORIES:
        for category in categories:
            own = (row for row, problem in zip(verdicts, problems, strict=True) if problem["category"] == category)
            optional[f"accuracy/{category}"] = mean(map(mean, own))
    return {
        **{f"{prefix}/{name}": value for name, value in optional.items() if value is not None},
        **{
            f"{prefix}/pass_at_{k}": mean(float(pass_at_k(len(row), sum(row), k)) for row in verdicts if len(row) >= k)
            for k in sorted({1, samples, samples * min((problem.get("repeats", 1) for problem in problems), default=1)})
        },
        f"{prefix}/reward": mean(sample["reward"] for sample in everything),
        f"{prefix}/length": mean(sample["tokens"] for sample in everything),
        f"{prefix}/truncated": mean(sample["stop_reason"] in CUT_OFF for sample in everything),
    }


def _stored(file: Path, pieces: Path) -> list[Problem]:
    files = [file] if file.exists() else sorted(pieces.glob("[0-9]*.jsonl"))
    return [problem for each in files for problem in read_lines(each)]


def _optional(episode: Episode) -> dict[str, float]:
    found = {"confidence": episode.score.confidence, "watch": episode.score.watched}
    if Need.START in episode.measured:
        own = float(episode.of_sampled(episode.logprobs).sum(dtype=float))
        found["kl"] = own - float(episode.measured[Need.START].sum())
    return {name: value for name, value in found.items() if value is not None}


def _problem(group: Group, slot: int, repeats: int) -> Problem:
    task = group.task
    samples = [
        {
            "response": episode.response,
            "final_answer": episode.score.final_answer,
            "correct": episode.score.correct,
            "reward": episode.score.reward,
            "tokens": episode.length,
            "stop_reason": str(episode.stop_reason),
        }
        | _optional(episode)
        | ({"notes": dict(episode.score.notes)} if episode.score.notes else {})
        | ({"env": dialogue_facts(episode), **conversation(episode)} if episode.outcome else {})
        for episode in group.episodes
    ]
    about: Problem = {"task_id": task.id, "prompt": task.prompt_text, "answer": task.answer, "category": task.category}
    if repeats > 1:
        about["repeats"] = repeats
    if task.images and slot < _MOST_WITH_IMAGES:
        about["images"] = [thumbnail_url(picture) for picture in task.images]
    return about | {"samples": samples}
