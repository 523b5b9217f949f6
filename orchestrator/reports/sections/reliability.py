"""Shows how reliable the scores are: best-of-n selection, calibration, and reward over-optimisation."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from components.statistics.aggregates import Array
from components.statistics.fits import NoFit, OveroptimisationFit, overoptimisation_fit
from components.statistics.selectors import best_of_n_kl, calibration, selection
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.evaluations import Evaluations
from orchestrator.reports.figures import Figure, colour, style
from orchestrator.reports.formatting import quoted
from orchestrator.reports.runs import Run
from orchestrator.reports.sections.base import Block
from orchestrator.reports.sections.curves import band
from orchestrator.reports.tables import Cell, Table, from_estimate

Found = Mapping[tuple[str, Run], Mapping[str, Any]]


def blocks(comparison: Comparison, evaluations: Evaluations) -> Iterator[Block]:
    finals = {(name, each.run): each.final for name, held in evaluations.items() for each in held if each.final}
    chosen = {key: found for key, problems in finals.items() if (found := selection(problems))}
    if chosen:
        rows: list[list[Cell]] = []
        for (name, run), found in chosen.items():
            n = max(found["best_of_n"])
            estimates = (found["best_of_n"][1], found["best_of_n"][n], found["weighted_vote"])
            rows.append([name, str(run.seed), found["by"], n, *map(from_estimate, estimates)])
        caption = "Choosing among a problem's samples. A reward that knows the answer makes this an upper bound."
        yield Table("selectors", caption, ["variant", "seed", "by", "n", "pass@1", "best of n", "weighted vote"], rows)
    if stated := {key: found for key, problems in finals.items() if (found := calibration(problems))}:
        rows = [
            [name, str(run.seed), found["stated"], found["ece"], from_estimate(found["brier"])]
            for (name, run), found in stated.items()
        ]
        caption = "Calibration, over the samples that state a confidence. Lower is better."
        yield Table("calibration", caption, ["variant", "seed", "share stated", "ECE", "Brier"], rows)
        caption = "Reliability: accuracy by stated confidence, in ten bins. A dot's area is its share of the samples."
        yield Figure("reliability", caption, [partial(_draw_reliability, list(evaluations), stated)], list(evaluations))
    yield from _overoptimisation(comparison, chosen)


def _overoptimisation(comparison: Comparison, chosen: Found) -> Iterator[Block]:
    rows: list[list[Cell]] = []
    drawn, refused = [], []
    for index, (name, runs) in enumerate(comparison.series):
        gold = "eval/watch" if band(runs, "eval/watch", "step") else "eval/pass_at_1"
        kl, score = band(runs, "eval/kl", "step"), band(runs, gold, "step")
        curves: dict[Any, tuple[str, Array, Array]] = {}
        if kl and score and kl[0][0] == 0:
            values = np.interp(kl[0], score[0], score[1].mean(axis=0))
            curves["rl"] = gold, kl[1].mean(axis=0)[1:], values[1:] - values[0]
        if own := [found["best_of_n"] for (series, _), found in chosen.items() if series == name]:
            sizes = [n for n in own[0] if all(n in curve for curve in own)]
            values = np.array([np.mean([curve[n]["value"] for curve in own]) for n in sizes])
            curves["best_of_n"] = "accuracy", np.array([best_of_n_kl(n) for n in sizes]), values - values[0]
        for form, (measure, x, gain) in curves.items():
            if isinstance(fit := overoptimisation_fit(x, gain, form), NoFit):
                refused.append(f"No over-optimisation fit ({form}) for {quoted(name)}: {fit.reason}.")
            else:
                rows.append([name, form, measure, fit.a, fit.b, fit.peak_kl, fit.explained])
                drawn.append((index, x, gain, fit))
    if rows:
        caption = "The gain in the gold measure by the distance from the start (dots), and the fitted curves."
        yield Figure(
            "overoptimisation", caption, [partial(_draw_gains, drawn)], [name for name, _ in comparison.series]
        )
        caption = "With d = √KL, the gain is d (a − b ln d) under RL and d (a − b d) under best-of-n."
        yield Table("overoptimisation_fit", caption, ["variant", "form", "gold", "a", "b", "KL at peak", "R²"], rows)
    yield from refused


def _draw_reliability(names: Sequence[str], stated: Found, axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color="#999999", linewidth=1)
    for (name, _), found in stated.items():
        confidence, accuracy, samples = np.array(found["bins"]).T
        axes.plot(confidence, accuracy, linewidth=0.8, **style(names.index(name)))
        axes.scatter(confidence, accuracy, 300 * samples / samples.sum(), color=colour(names.index(name)), alpha=0.7)
    axes.set(xlabel="stated confidence", ylabel="accuracy", aspect="equal")


def _draw_gains(drawn: Sequence[tuple[int, Array, Array, OveroptimisationFit]], axes: Axes) -> None:
    for index, kl, gain, fit in drawn:
        span = np.linspace(0, np.sqrt(kl.max()), 100)
        axes.plot(np.sqrt(np.maximum(kl, 0)), gain, "o" if fit.form == "rl" else "s", color=colour(index), markersize=3)
        axes.plot(span, fit.predict(span**2), color=colour(index), linewidth=1.3)
    axes.set(xlabel="√KL (nats per response)", ylabel="gain")
