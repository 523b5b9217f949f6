"""The last evaluation in detail, with intervals over problems."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from components.statistics.sampling import Estimate, summarise
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.evaluations import MAX_SEEDS, Evaluations
from orchestrator.reports.figures import Figure, colour, style
from orchestrator.reports.formatting import listed
from orchestrator.reports.sections.base import Block
from orchestrator.reports.tables import Cell, Table, from_estimate

_COLUMNS = {"pass_at_1": "pass@1", "majority": "majority vote", "length": "tokens", "truncated": "truncated"}


def blocks(comparison: Comparison, evaluations: Evaluations) -> Iterator[Block]:
    firsts = {name: held[0] for name, held in evaluations.items() if held and held[0].final}
    if not firsts:
        return
    # Samples of different seeds come from different models, so they are never pooled.
    summaries = {
        (name, evaluated.run): summarise(evaluated.final)
        for name in firsts
        for evaluated in evaluations[name]
        if evaluated.final
    }
    rows: list[list[Cell]] = [
        [name, str(run.seed), summary["problems"], summary["samples"], summary["unscored"], *_estimates(summary)]
        for (name, run), summary in summaries.items()
    ]
    splits = listed(sorted({run.split(comparison.metric) for _, run in summaries}))
    caption = f"Each run's last evaluation (split: {splits}), with 95% intervals over problems."
    if any(len(runs) > MAX_SEEDS for _, runs in comparison.series):
        caption += f" Results by problem, here and below, take the first {MAX_SEEDS} seeds."
    yield Table("evaluation", caption, ["variant", "seed", "problems", "samples", "unscored", *_COLUMNS.values()], rows)

    rows = [
        [category, name, str(run.seed), part["problems"], *_estimates(part)]
        for (name, run), summary in summaries.items()
        for category, part in summary["categories"].items()
    ]
    if len({row[0] for row in rows}) > 1:
        rows.sort(key=lambda row: str(row[0]))
        headers = ["category", "variant", "seed", "problems", *_COLUMNS.values()]
        yield Table("categories", "The same by category.", headers, rows)

    curves = defaultdict(list)
    for (name, _), summary in summaries.items():
        curves[name].append(summary["pass_at_k"])
    if any(len(curve) > 1 for held in curves.values() for curve in held):
        panel = partial(_draw_pass_at_k, [curves[name] for name in evaluations])
        caption = "pass@k: the mean over seeds, in a band that spans the seeds' 95% intervals over problems."
        yield Figure("pass_at_k", caption, [panel], list(evaluations), height=2.6)


def label_k_axis(axes: Axes, ks: Sequence[int]) -> None:
    axes.set_xscale("log", base=2)
    axes.set_xticks(ks, map(str, ks))
    axes.minorticks_off()
    axes.set_xlabel("k (samples per problem)")


def _estimates(summary: Mapping[str, Any]) -> list[Cell]:
    return [from_estimate(summary[key]) for key in _COLUMNS]


def _draw_pass_at_k(series: Sequence[Sequence[Mapping[int, Estimate]]], axes: Axes) -> None:
    for index, curves in enumerate(series):
        if ks := sorted(k for k in set().union(*curves) if all(k in curve for curve in curves)):
            value, low, high = np.array([[from_estimate(curve[k]) for k in ks] for curve in curves], dtype=float).T
            axes.plot(ks, value.mean(axis=1), marker="o", markersize=3, **style(index))
            axes.fill_between(ks, low.min(axis=1), high.max(axis=1), color=colour(index), alpha=0.15, linewidth=0)
    label_k_axis(axes, sorted({k for curves in series for curve in curves for k in curve}))
    axes.set_ylabel("pass@k")
