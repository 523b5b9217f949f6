"""Extrapolates each variant's mean accuracy, with one fit against compute and one against entropy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from components.statistics.aggregates import Array
from components.statistics.fits import EntropyFit, NoFit, SigmoidFit, entropy_performance_fit, sigmoid_compute_fit
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.figures import Figure, colour
from orchestrator.reports.formatting import listed, quoted
from orchestrator.reports.runs import Run
from orchestrator.reports.sections.base import Block
from orchestrator.reports.sections.curves import band
from orchestrator.reports.tables import Cell, Table

_ACCURACY = "eval/pass_at_1"


@dataclass(frozen=True)
class _FittedSeries:
    name: str
    index: int
    """The index of its series, which sets its colour."""
    x: Array
    accuracy: Array
    fit: EntropyFit | SigmoidFit | NoFit


def blocks(comparison: Comparison) -> Iterator[Block]:
    by_compute, by_entropy = [], []
    for index, (name, runs) in enumerate(comparison.series):
        if not (curve := band(runs, _ACCURACY, "step")):
            continue
        steps, accuracy = curve[0], curve[1].mean(axis=0)
        if (tokens := _mean_at(steps, runs, "tokens/total")) is not None:
            by_compute.append(_FittedSeries(name, index, tokens, accuracy, sigmoid_compute_fit(tokens, accuracy)))
        # The policy that is evaluated after a step is the one that samples the next.
        if (entropy := _mean_at(steps + 1, runs, "policy/entropy")) is not None:
            by_entropy.append(_FittedSeries(name, index, entropy, accuracy, entropy_performance_fit(entropy, accuracy)))
    panels = [
        partial(_draw, all_series, label)
        for all_series, label in ((by_compute, "generated tokens"), (by_entropy, "policy/entropy"))
        if any(not isinstance(series.fit, NoFit) for series in all_series)
    ]
    if panels:
        caption = "Mean accuracy over seeds (dots) and the fitted curves, dashed where they extrapolate."
        yield Figure("fits", caption, panels, [name for name, _ in comparison.series])

    rows: list[list[Cell]] = [
        [series.name, fit.ceiling, fit.midpoint, fit.exponent, fit.explained]
        for series in by_compute
        if isinstance(fit := series.fit, SigmoidFit)
    ]
    if rows:
        caption = (
            "The compute fit: a sigmoid in generated tokens. The 95% intervals hold only if the curve keeps this form."
        )
        yield Table("compute_fit", caption, ["variant", "ceiling", "tokens to half the gain", "exponent", "R²"], rows)
    yield from _refusals("compute", by_compute)
    rows = [
        [series.name, fit.ceiling, fit.a, fit.b, fit.explained]
        for series in by_entropy
        if isinstance(fit := series.fit, EntropyFit)
    ]
    if rows:
        caption = "The entropy fit: accuracy = b − a·exp(entropy). The ceiling is where entropy runs out."
        yield Table("entropy_fit", caption, ["variant", "ceiling", "a", "b", "R²"], rows)
    yield from _refusals("entropy", by_entropy)


def _mean_at(steps: Array, runs: Sequence[Run], metric: str) -> Array | None:
    curve = band(runs, metric, "step")
    return np.interp(steps, curve[0], curve[1].mean(axis=0)) if curve else None


def _refusals(kind: str, all_series: Sequence[_FittedSeries]) -> Iterator[str]:
    refused = [(series.fit.reason, series.name) for series in all_series if isinstance(series.fit, NoFit)]
    for reason in dict(refused):
        yield f"No {kind} fit for {listed(quoted(name) for why, name in refused if why == reason)}: {reason}."


def _draw(all_series: Sequence[_FittedSeries], label: str, axes: Axes) -> None:
    for series in all_series:
        x, fit = series.x, series.fit
        axes.plot(x, series.accuracy, "o", color=colour(series.index), markersize=3, alpha=0.7)
        if not isinstance(fit, NoFit):
            start, end = (x.max(), 2 * x.max()) if isinstance(fit, SigmoidFit) else (0, x.min())
            for span, dashes in ((np.linspace(x.min(), x.max(), 100), "-"), (np.linspace(start, end, 30), "--")):
                axes.plot(span, fit.predict(span), dashes, color=colour(series.index), linewidth=1.3)
        if isinstance(fit, SigmoidFit):
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=label, ylabel=_ACCURACY)
