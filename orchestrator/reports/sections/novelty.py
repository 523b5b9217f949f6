"""Shows whether training solved new problems: pass@k before and after, update sparsity, and contamination."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from components.statistics.contamination import CONTAMINATED_ABOVE
from components.statistics.support import Change, Support, Verdicts, crossing, pass_at_k_changes, support_dynamics
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.evaluations import Evaluations
from orchestrator.reports.figures import Figure, colour
from orchestrator.reports.sections.base import Block
from orchestrator.reports.sections.evaluation import label_k_axis
from orchestrator.reports.tables import Cell, Table, from_estimate


def blocks(comparison: Comparison, evaluations: Evaluations) -> Iterator[Block]:
    pairs = {name: [e.before_and_after for e in held if e.before_and_after] for name, held in evaluations.items()}
    changes = {name: pass_at_k_changes(held) for name, held in pairs.items()}
    if any(changes.values()):
        yield from _before_and_after(changes)
        yield _support({name: held for name, held in pairs.items() if changes[name]})
    yield from _sparsity(comparison)
    yield from _contamination(comparison)


def _before_and_after(changes: Mapping[str, Sequence[Change]]) -> Iterator[Block]:
    if max(map(len, changes.values())) > 1:
        caption = "Validation pass@k before training (dashed) and after it, and the gain with its 95% interval."
        panels = [partial(draw, list(changes.values())) for draw in (_draw_curves, _draw_gains)]
        yield Figure("before_and_after", caption, panels, list(changes))
    else:
        yield "With one sample per problem, a new solution cannot be told from a likelier one. Set eval.samples=16."
    rows: list[list[Cell]] = [
        [name, change.k, change.before, change.after, from_estimate(change.gain), _crossing(held) if last else ""]
        for name, held in changes.items()
        for change, last in ((change, change is held[-1]) for change in held if change in (held[0], held[-1]))
    ]
    caption = (
        "pass@k at the smallest and the largest k. A gain at k = 1 that is gone at large k means that training made "
        "solutions likelier which the model could already find."
    )
    yield Table("before_and_after", caption, ["variant", "k", "before", "after", "gain", "the curves"], rows)


def _crossing(changes: Sequence[Change]) -> str:
    if len(changes) == 1:
        return ""
    if not (crossed := crossing(changes)):
        return f"do not cross up to k = {changes[-1].k}"
    first, second = crossed
    ends = [(change.gain["low"] or 0, change.gain["high"] or 0) for change in changes]
    is_clear = any(low > 0 for low, _ in ends) and any(high < 0 for _, high in ends)
    return f"cross between k = {first.k} and {second.k}{'' if is_clear else ', within noise'}"


def _support(pairs: Mapping[str, Sequence[tuple[Verdicts, Verdicts]]]) -> Table:
    rows: list[list[Cell]] = []
    for name, held in pairs.items():
        support = Support(*np.mean([astuple(support_dynamics(*pair)) for pair in held], axis=0).tolist())
        counts = [round(count) for count in astuple(support)]
        rows.append([name, *counts, support.retention, support.discovery, support.score, support.net_change])
    caption = (
        "Problems solved at least once, before and after, as a mean over seeds. "
        "Sampling alone gains and loses some, so read the two counts against each other."
    )
    headers = ["variant", "kept", "gained", "lost", "unsolved", "retention", "discovery", "harmonic mean", "net change"]
    return Table("support", caption, headers, rows)


def _sparsity(comparison: Comparison) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for name, runs in comparison.series:
        if reports := [report for run in runs if (report := run.record.get("update_sparsity"))]:
            shares = [float(report["share"]) for report in reports]
            how = sorted({f"{report['tolerance']:g}, in {report['dtype']}" for report in reports})
            rows.append([name, float(np.mean(shares)), min(shares), max(shares), "; ".join(how)])
    if rows:
        caption = "Update sparsity: the share of the weights that training left where they were."
        yield Table("update_sparsity", caption, ["variant", "unchanged", "lowest seed", "highest seed", "within"], rows)


def _contamination(comparison: Comparison) -> Iterator[Table]:
    rows: dict[tuple[Cell, ...], None] = {}
    for name, runs in comparison.series:
        for run in runs:
            for split, report in (run.record.get("contamination") or {}).items():
                result = "contaminated" if report["share"] > CONTAMINATED_ABOVE else f"within {CONTAMINATED_ABOVE:.0%}"
                rows[name, split, report["checked"], report["flagged"], float(report["share"]), result] = None
    if rows:
        caption = "Contamination: a problem is flagged if 8-grams of one training prompt cover over half of it."
        yield Table("contamination", caption, ["variant", "split", "checked", "flagged", "share", "result"], list(rows))


def _draw_curves(series: Sequence[Sequence[Change]], axes: Axes) -> None:
    for index, changes in enumerate(series):
        ks = [change.k for change in changes]
        axes.plot(ks, [change.before for change in changes], "--", color=colour(index), linewidth=1.2)
        axes.plot(ks, [change.after for change in changes], "o-", color=colour(index), markersize=3)
    label_k_axis(axes, sorted({change.k for changes in series for change in changes}))
    axes.set_ylabel("pass@k")


def _draw_gains(series: Sequence[Sequence[Change]], axes: Axes) -> None:
    axes.axhline(0, color="black", linewidth=0.8)
    for index, changes in enumerate(series):
        if changes:
            ks = [change.k for change in changes]
            gain, low, high = np.array([from_estimate(change.gain) for change in changes], dtype=float).T
            axes.plot(ks, gain, "o-", color=colour(index), markersize=3)
            axes.fill_between(ks, low, high, color=colour(index), alpha=0.17, linewidth=0)
    label_k_axis(axes, sorted({change.k for changes in series for change in changes}))
    axes.set_ylabel("after − before")
