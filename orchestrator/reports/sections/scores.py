"""The final scores: aggregates, pairs and profiles."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from components.statistics.aggregates import (
    Interval,
    iqm_interval,
    mean_interval,
    performance_profile,
    prob_improvement,
)
from components.statistics.verdict import Method
from orchestrator.reports.comparison import MAX_SHOWN, Comparison, Variant
from orchestrator.reports.conclusion import Conclusion
from orchestrator.reports.figures import Figure, colour, short, style
from orchestrator.reports.sections.base import Block
from orchestrator.reports.tables import Cell, PValue, Table

Aggregates = Sequence[tuple[Interval, Interval]]
"""Each variant's mean and IQM."""

_MAX_IMPROVEMENTS = 200
_ACCURACY = re.compile(r"(eval|test|train)/([\w-]+/)?(pass_at_\d+|majority|(pair_)?accuracy)")


def aggregate(comparison: Comparison) -> Aggregates:
    intervals = [(mean_interval(v.scores, v.by_seed), iqm_interval(v.scores, v.by_seed)) for v in comparison.variants]
    return [(_possible(comparison, average), _possible(comparison, middle)) for average, middle in intervals]


def _possible(comparison: Comparison, interval: Interval) -> Interval:
    """An accuracy's interval ends at 0 and at 1, which costs it none of its level."""
    if interval.low is None or interval.high is None or not _ACCURACY.fullmatch(comparison.metric):
        return interval
    return Interval(interval.value, max(interval.low, 0.0), min(interval.high, 1.0))


def score_table(comparison: Comparison, aggregates: Aggregates) -> Table:
    rows: list[list[Cell]] = []
    for variant, (average, middle) in zip(comparison.variants, aggregates, strict=True):
        rows.append([variant.label, len(variant.seed_scores), average, middle, variant.std])
    caption = f"{comparison.metric}, best first."
    if any(average.low is not None for average, _ in aggregates):
        caption += " In brackets are 95% t intervals over seeds, which do not decide the verdict."
    return Table("scores", caption, ["variant", "seeds", "mean", "IQM", "std"], rows)


def blocks(comparison: Comparison, conclusion: Conclusion, aggregates: Aggregates) -> Iterator[Block]:
    variants, shown = comparison.variants, comparison.variants[:MAX_SHOWN]
    yield score_table(comparison, aggregates)
    if len(variants[0].tasks) > 1:
        rows: list[list[Cell]] = [
            [variant.label, *(_possible(comparison, mean_interval([runs], runs[:, None])) for runs in variant.scores)]
            for variant in variants
        ]
        yield Table("scores_by_data", "The mean on each data set.", ["variant", *variants[0].tasks], rows)
    if len(comparison.compared) == 1:
        return
    yield Figure(
        "scores",
        "Left: each run (dots), and the mean with its interval. Right: the performance profile, with 95% bands."
        + (f" Figures show the best {MAX_SHOWN} variants." if len(variants) > MAX_SHOWN else ""),
        [partial(_draw_runs, comparison.metric, shown, aggregates), partial(_draw_profiles, comparison.metric, shown)],
        height=max(2.3, 0.9 + 0.36 * len(shown)),
    )
    if conclusion.pairs:
        yield _tested_pairs(comparison, conclusion)
    elif len(variants) > 1 and len(variants[0].seed_scores) > 1:
        rows = [[variants[0].label, v.label, _improvement(comparison, variants[0], v)] for v in shown[1:]]
        caption = "The probability of improvement: that a run of the first beats a run of the second."
        yield Table("pairs", caption, ["ahead", "behind", "P(improvement)"], rows)


def _tested_pairs(comparison: Comparison, conclusion: Conclusion) -> Table:
    by_label = {variant.label: variant for variant in comparison.variants}
    rows: list[list[Cell]] = []
    for index, pair in enumerate(conclusion.pairs):
        ahead, behind = by_label[pair.ahead], by_label[pair.behind]
        improvement = _improvement(comparison, ahead, behind) if index < _MAX_IMPROVEMENTS else None
        evidence: list[Cell] = [str(pair.test), PValue(pair.p), PValue(pair.adjusted_p)]
        result = "differ" if pair.differs else "not detected"
        rows.append([pair.ahead, pair.behind, pair.difference, improvement, *evidence, result])
    caption = (
        f"A pair differs where its p, after Holm's correction, is at most {comparison.options.alpha:g}. "
        "P(improvement) is the chance that a run of the first beats a run of the second."
    )
    if conclusion.pairs[0].test is Method.WELCH:
        caption += " The t-test takes scores to be roughly normal: distrust it where seeds either learn or fail."
    return Table("pairs", caption, ["ahead", "behind", "lead", "P(improvement)", "test", "p", "Holm p", "result"], rows)


def _improvement(comparison: Comparison, ahead: Variant, behind: Variant) -> Interval:
    higher, lower = (behind, ahead) if comparison.options.lower_is_better else (ahead, behind)
    return prob_improvement(higher.scores, lower.scores)


def _draw_runs(metric: str, variants: Sequence[Variant], aggregates: Aggregates, axes: Axes) -> None:
    for row, (variant, (average, _)) in enumerate(zip(variants, aggregates, strict=False)):
        scores = np.concatenate(variant.scores)
        spread = np.linspace(-0.14, 0.14, len(scores) + 2)[1:-1]  # So that equal scores stay visible.
        if average.low is not None and average.high is not None:
            axes.plot(
                [average.low, average.high],
                [row, row],
                color=colour(row),
                linewidth=13,
                alpha=0.25,
                solid_capstyle="butt",
            )
        axes.plot(scores, row + spread, "o", color=colour(row), markersize=4, alpha=0.85)
        axes.plot(average.value, row, "|", color="black", markersize=16)
    axes.set_yticks(range(len(variants)), [short(variant.label, 36) for variant in variants])
    axes.set(xlabel=short(metric), ylim=(len(variants) - 0.5, -0.5))
    axes.grid(False, axis="y")


def _draw_profiles(metric: str, variants: Sequence[Variant], axes: Axes) -> None:
    scores = np.concatenate([task for variant in variants for task in variant.scores])
    margin = 0.05 * (np.ptp(scores) or abs(scores[0]) or 1)
    thresholds = np.unique([scores.min() - margin, *scores, scores.max() + margin])
    for index, variant in enumerate(variants):
        share, low, high = performance_profile(variant.scores, thresholds)
        axes.step(thresholds, share, where="post", **style(index))
        axes.fill_between(thresholds, low, high, step="post", color=colour(index), alpha=0.15, linewidth=0)
    axes.set(xlabel=short(metric), ylabel="share of runs above")
