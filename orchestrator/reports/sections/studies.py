"""A study's history, importances and Pareto front."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.console import counted
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.figures import Figure, colour, short
from orchestrator.reports.formatting import listed
from orchestrator.reports.sections.base import Block
from orchestrator.reports.settings import as_text
from orchestrator.reports.tables import Cell, Table

Record = Mapping[str, Any]

_MAX_IMPORTANCES = 10


def blocks(comparison: Comparison) -> Iterator[Block]:
    studies = [s for s in comparison.studies if s.is_given and s.record.get("trials") and s.record.get("objectives")]
    for position, study in enumerate(studies, start=1):
        record, suffix = study.record, f"_{position}" if len(studies) > 1 else ""
        objectives, trials = record["objectives"], record["trials"]
        states = listed(f"{count} {state}" for state, count in Counter(trial["state"] for trial in trials).items())
        best = "" if record.get("best") is None else f" The best is trial {record['best']}."
        yield f"{study.name} has {counted(len(trials), 'trial')}: {states}.{best}"
        finished = [trial for trial in trials if _is_scored(trial)]
        if finished:
            panels = [partial(_draw_history, trials, objective, index) for index, objective in enumerate(objectives)]
            caption = "Finished trials (dots), the best so far (line), and pruned or failed ones (crosses, below)."
            yield Figure(f"study_history{suffix}", caption, panels, height=2.6)
        if importances := {metric: shares for metric, shares in (record.get("importances") or {}).items() if shares}:
            panels = [partial(_draw_importances, metric, shares) for metric, shares in importances.items()]
            height = 0.9 + 0.25 * min(_MAX_IMPORTANCES, max(map(len, importances.values())))
            caption = "Each setting's share of the importance. With few trials it is only a hint."
            yield Figure(f"study_importances{suffix}", caption, panels, height=height)
        if finished and len(objectives) > 1:
            front = record.get("pareto") or []
            panels = [partial(_draw_front, finished, front, objectives, other) for other in range(1, len(objectives))]
            caption = "The Pareto front, numbered: no other trial is better in every objective."
            yield Figure(f"study_pareto{suffix}", caption, panels)
        yield _trial_table(f"study_trials{suffix}", record)


def _is_scored(trial: Record) -> bool:
    return trial["state"] == "finished" and bool(trial.get("values")) and None not in trial["values"]


def _trial_table(name: str, record: Record) -> Table:
    objectives = record["objectives"]
    keys = list(dict.fromkeys(key for trial in record["trials"] for key in trial["params"]))
    sign = 1 if objectives[0]["direction"] == "minimize" else -1
    rows: list[list[Cell]] = []
    for trial in sorted(record["trials"], key=lambda t: sign * t["values"][0] if _is_scored(t) else np.inf):
        values = [*(trial.get("values") or []), *[None] * len(objectives)][: len(objectives)]
        params = [trial["params"].get(key) for key in keys]
        cells = [None if value is None else as_text(value) for value in params]  # In full, to be typed again.
        on_front = len(objectives) > 1 and trial["number"] in (record.get("pareto") or [])
        note = "best" if trial["number"] == record.get("best") else "Pareto front" if on_front else trial.get("reason")
        rows.append([trial["number"], trial["state"], *values, *cells, note or ""])
    headers = ["trial", "state", *(objective["metric"] for objective in objectives), *keys, "note"]
    return Table(name, "The trials, best first, with the scores that they were tuned on.", headers, rows)


def _draw_history(trials: Sequence[Record], objective: Record, index: int, axes: Axes) -> None:
    points = sorted((trial["number"], trial["values"][index]) for trial in trials if _is_scored(trial))
    numbers, values = np.array(points).T
    better = np.minimum if objective["direction"] == "minimize" else np.maximum
    axes.plot(numbers, values, "o", color=colour(0), markersize=4)
    axes.step(numbers, better.accumulate(values), where="post", color=colour(1))
    lost = [trial["number"] for trial in trials if trial["state"] in ("pruned", "failed")]
    axes.plot(lost, [0] * len(lost), "x", color="#777777", transform=axes.get_xaxis_transform(), clip_on=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="trial", ylabel=short(objective["metric"]))


def _draw_importances(metric: str, shares: Mapping[str, float], axes: Axes) -> None:
    keys = sorted(shares, key=shares.__getitem__)[-_MAX_IMPORTANCES:]
    axes.barh(range(len(keys)), [shares[key] for key in keys], 0.6, color=colour(0))
    axes.set_yticks(range(len(keys)), [short(key, 36) for key in keys])
    axes.set(xlabel=short(f"importance for {metric}"), xlim=(0, 1))
    axes.grid(False, axis="y")


def _draw_front(
    trials: Sequence[Record], front: Sequence[int], objectives: Sequence[Record], other: int, axes: Axes
) -> None:
    for on_front, shade in ((False, "#aaaaaa"), (True, colour(1))):
        values = [trial["values"] for trial in trials if (trial["number"] in front) == on_front]
        axes.plot([held[other] for held in values], [held[0] for held in values], "o", color=shade, markersize=5)
    for trial in trials:
        if trial["number"] in front:
            point = trial["values"][other], trial["values"][0]
            axes.annotate(str(trial["number"]), point, xytext=(4, 4), textcoords="offset points")
    x, y = (short(f"{objectives[index]['metric']} ({objectives[index]['direction']})") for index in (other, 0))
    axes.set(xlabel=x, ylabel=y)
