"""Groups runs into the variants that are compared, each with the seeds that repeat it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from components.errors import ConfigError, RunError, did_you_mean
from components.statistics.aggregates import Array, mean
from orchestrator.reports.runs import Run, Study, read_runs
from orchestrator.reports.settings import group_by_settings, is_under
from orchestrator.runs.folder import Status

MAX_SHOWN = 8
"""Figures and per-problem results take the best variants only, so that they stay readable and quick."""

_FALLBACKS: tuple[str, ...] = ("eval/pass_at_1", "eval/pair_accuracy", "test/pass_at_1", "eval/reward", "eval/loss")
_FALLBACKS += ("train/accuracy", "reward/mean")
_SET_WITH_DATA = ("sampling.max_tokens", "eval.max_tokens", "eval.samples", "eval.split", "eval.problems")
"""These may differ from one data set to the next without making another variant."""


@dataclass(frozen=True)
class Options:
    metric: str | None = None
    lower_is_better: bool = False
    alpha: float = 0.05
    ignored: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Variant:
    """One combination of settings."""

    label: str
    metric: str
    tasks: Mapping[str, Sequence[Run]]
    """The runs on each data set, one per seed. Usually there is one data set, whose name is empty."""

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.tasks.values() for run in runs]

    @cached_property
    def scores(self) -> list[Array]:
        return [np.array([run.last(self.metric) for run in runs]) for runs in self.tasks.values()]

    @cached_property
    def by_seed(self) -> Array:
        """[seed, data set]: the scores of each seed that ran on every data set."""
        by_seed = defaultdict(list)
        for run, score in zip(self.runs, np.concatenate(self.scores), strict=True):
            by_seed[run.seed].append(score)
        complete = [scores for scores in by_seed.values() if len(scores) == len(self.tasks)]
        return np.array(complete).reshape(-1, len(self.tasks))

    @property
    def seed_scores(self) -> Array:
        """The mean over data sets of each seed in `by_seed`, with shape [seed]. The significance tests use these."""
        return self.by_seed.mean(axis=1)

    @property
    def std(self) -> float | None:
        """The standard deviation over seeds, or None with one seed."""
        return float(self.seed_scores.std(ddof=1)) if len(self.seed_scores) > 1 else None


@dataclass(frozen=True)
class Comparison:
    options: Options
    metric: str
    variants: list[Variant]
    """The variants, with the best mean first."""
    runs: list[Run]
    """All runs that could be read, whether or not they are compared."""
    left_out: Mapping[Run, str]
    """The reason for each run that is not compared. Tuning runs are not listed if their study has final runs."""
    unreadable: list[str]

    @property
    def compared(self) -> list[Run]:
        return [run for variant in self.variants for run in variant.runs]

    @property
    def studies(self) -> list[Study]:
        return list(dict.fromkeys(run.study for run in self.runs if run.study))

    @property
    def series(self) -> list[tuple[str, Sequence[Run]]]:
        """A name and the runs for each curve of a figure: one per data set for each of the best variants."""
        return [
            (f"{variant.label} on {task}" if task else variant.label, runs)
            for variant in self.variants[:MAX_SHOWN]
            for task, runs in variant.tasks.items()
        ]


def load_comparison(roots: Sequence[Path], options: Options) -> Comparison:
    """Reads the runs at or below `roots`, chooses the metric, and groups the runs into variants."""
    asked = [options.metric, curve_metric(options.metric)] if options.metric else []
    runs, unreadable = read_runs(roots, asked)
    retrained = {run.study for run in runs if run.record.get("phase") == "final" and run.status == Status.FINISHED}
    candidates = [run for run in runs if not (run.is_tuning and run.study in retrained)]
    candidates = [run for run in candidates if not run.record.get("feeds_a_stage")] or candidates
    # Until one run has finished, the unfinished ones are still worth a look.
    usable = [run for run in candidates if run.status == Status.FINISHED] or candidates
    metric = _choose_metric(usable, options.metric)
    options = replace(options, lower_is_better=True) if metric.endswith("/loss") else options
    left_out = {run: str(run.status) for run in candidates if run not in usable}
    left_out |= {run: f"without {metric}" for run in usable if run.last(metric) is None}
    scored = [run for run in usable if run not in left_out]

    ignored, task_of = _tasks(scored, options.ignored)
    variants = []
    for label, group in group_by_settings(scored, ignored).items():
        latest: dict[tuple[str, Any], Run] = {}
        for run in sorted(group, key=lambda run: run.record.get("created", "")):
            if earlier := latest.get((task_of[run], run.seed)):
                left_out[earlier] = "repeating a seed"
            latest[task_of[run], run.seed] = run
        kept = [run for run in group if run not in left_out]
        tasks = {task: [run for run in kept if task_of[run] == task] for task in sorted(set(task_of.values()))}
        variants.append(Variant(label, metric, tasks))
    variants.sort(key=lambda variant: mean(variant.scores), reverse=not options.lower_is_better)
    return Comparison(options, metric, variants, runs, left_out, unreadable)


def curve_metric(metric: str) -> str:
    """Returns the metric to plot. The test split is scored only once, so it is plotted by the validation split."""
    return f"eval/{metric.removeprefix('test/')}" if metric.startswith("test/") else metric


def _choose_metric(runs: Sequence[Run], asked: str | None) -> str:
    if asked is None and all(run.last("test/pass_at_1") is not None for run in runs):
        return "test/pass_at_1"
    for metric in [asked] if asked else _FALLBACKS:
        if any(run.last(metric) is not None for run in runs):
            return metric
    names = {name for run in runs for name in run.metric_names} - {asked, "step"}
    if not names:
        raise RunError("No run has recorded a metric yet. `status` shows their progress.")
    if asked:
        raise ConfigError(f"No run has a value for {asked}. {did_you_mean(asked, names)}")
    raise ConfigError(f"No run has an accuracy or a reward. Name a metric with --metric. {did_you_mean('', names)}")


def _tasks(runs: Sequence[Run], ignored: Sequence[str]) -> tuple[Sequence[str], dict[Run, str]]:
    """Returns the keys to ignore when grouping runs, and the name of each run's data set.

    Data sets are tasks where every variant was evaluated on each of them. Otherwise `data` is a setting like any other.
    """
    other_keys = {key for run in runs for key in run.config if not is_under(key, ["data"])}
    by_data = group_by_settings(runs, [*other_keys, *ignored])
    task_of = {run: task for task, group in by_data.items() for run in group}
    without_data = [*ignored, "data", *(key for key in _SET_WITH_DATA if _is_constant(key, by_data.values()))]
    variants = group_by_settings(runs, without_data).values()
    same_problems = len({str(run.record.get("eval_fingerprints")) for run in runs}) == 1
    same_problems = same_problems and bool(runs[0].record.get("eval_fingerprints"))
    is_crossed = all({task_of[run] for run in group} == by_data.keys() for group in variants)
    is_comparable = len(variants) > 1 or all(run.is_evaluation for run in runs)
    if len(by_data) > 1 and is_crossed and is_comparable and not same_problems:
        return without_data, task_of
    return ignored, dict.fromkeys(runs, "")


def _is_constant(key: str, groups: Iterable[Sequence[Run]]) -> bool:
    return all(run.config.get(key) == group[0].config.get(key) for group in groups for run in group)
