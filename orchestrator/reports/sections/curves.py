"""Learning curves, averaged over seeds."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from components.statistics.aggregates import Array
from orchestrator.reports.comparison import Comparison, curve_metric
from orchestrator.reports.figures import Figure, colour, short, style
from orchestrator.reports.runs import Run
from orchestrator.reports.sections.base import Block

Band = tuple[Array, Array]
"""The x positions, with shape [point], and each run's values at them, with shape [run, point]."""

COSTS = {"step": "steps", "tokens/total": "generated tokens", "time/total": "training time (s)"}
_DIAGNOSTICS = ("reward/mean", "policy/entropy", "length/mean")
_MAX_POINTS = 150


def blocks(comparison: Comparison) -> Iterator[Block]:
    metric = curve_metric(comparison.metric)
    names = [name for name, _ in comparison.series]
    figures = {
        "learning": (
            "Lines are means over seeds, and bands run from the lowest seed to the highest.",
            [(metric, cost) for cost in COSTS],
        ),
        "training": (
            "The training batches. The reward is each variant's own, so it may rise while accuracy does not.",
            [(name, "step") for name in _DIAGNOSTICS if name != metric],
        ),
    }
    for name, (caption, plots) in figures.items():
        panels = []
        for y, x in plots:
            bands = [band(runs, y, x) for _, runs in comparison.series]
            if any(bands):
                panels.append(partial(draw_bands, bands, y, x))
        if panels:
            yield Figure(name, caption, panels, names, height=2.7)


def band(runs: Sequence[Run], metric: str, against: str) -> Band | None:
    """Interpolates the runs' curves linearly at common positions, over the range that all of them cover."""
    curves = [curve for run in runs if len((curve := run.curve(metric, against))[0]) > 1]
    if not curves:
        return None
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    shortest = min((x for x, _ in curves), key=lambda x: x[-1])
    positions = shortest[(start <= shortest) & (shortest <= end)]
    return (positions, np.array([np.interp(positions, x, y) for x, y in curves])) if len(positions) > 1 else None


def draw_bands(bands: Sequence[Band | None], metric: str, against: str, axes: Axes) -> None:
    for index, held in enumerate(bands):
        if held:
            x, y = map(_thinned, held)
            axes.plot(x, y.mean(axis=0), linewidth=1.6, **style(index))
            axes.fill_between(x, y.min(axis=0), y.max(axis=0), color=colour(index), alpha=0.17, linewidth=0)
    axes.set(xlabel=COSTS[against], ylabel=short(metric))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if against == "tokens/total":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _thinned(values: Array) -> Array:
    """Averages neighbouring points, which keeps the figure of a long run small."""
    points = values.shape[-1]
    starts = np.arange(0, points, -(-points // _MAX_POINTS))
    return np.add.reduceat(values, starts, axis=-1) / np.diff([*starts, points])
