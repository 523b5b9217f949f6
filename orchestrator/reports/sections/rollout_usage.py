"""Shows how the rollouts were used: pass rates by task, the mix of categories, and the tokens that had a gradient."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from components.errors import RunError
from components.statistics.aggregates import Array
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.figures import Figure, colour, short
from orchestrator.reports.runs import Run
from orchestrator.reports.sections.base import Block
from orchestrator.reports.sections.curves import band, draw_bands
from orchestrator.reports.tables import Cell, Table

History = Sequence[Mapping[str, Any]]
_USEFUL = "tokens/useful_share"
_MAX_MAPS, _MAX_ROWS, _MAX_COLUMNS, _MAX_CATEGORIES = 6, 60, 50, 8


def blocks(comparison: Comparison) -> Iterator[Block]:
    bands = [band(runs, _USEFUL, "step") for _, runs in comparison.series]
    if any(bands):
        caption = "The share of generated tokens, discarded ones counted, that were trained with an advantage."
        names = [name for name, _ in comparison.series]
        yield Figure("useful_tokens", caption, [partial(draw_bands, bands, _USEFUL, "step")], names, height=2.4)
    yield from _tokens_to_reach(comparison)
    histories: dict[str, History] = {}
    for name, (run, *_) in comparison.series[:_MAX_MAPS]:
        try:
            if visits := run.history():
                histories[name] = visits
        except RunError:
            yield f"The history of {run.name} cannot be read."
    if not histories:
        return
    caption = (
        "Pass rate without hints, by task and step, in each variant's first seed. Tasks are ordered by category and "
        "then by pass rate, and neighbours share a cell. White was not drawn."
    )
    panels = [partial(_draw_map, name, visits, name == [*histories][-1]) for name, visits in histories.items()]
    yield Figure("pass_rates", caption, panels)
    counted = Counter(str(visit["category"]) for visits in histories.values() for visit in visits)
    if len(counted) > 1:
        shown = sorted(name for name, _ in counted.most_common(_MAX_CATEGORIES - (len(counted) > _MAX_CATEGORIES)))
        legend = shown + ["others"] * (len(counted) > len(shown))
        panels = [partial(_draw_mix, name, visits, shown) for name, visits in histories.items()]
        yield Figure("categories", "Each category's share of the samples, in the same runs.", panels, legend, 2.4)


def _tokens_to_reach(comparison: Comparison) -> Iterator[Table]:
    metric = comparison.metric
    curves = {name: _measured_means(runs, metric) for name, runs in comparison.series}
    curves = {name: (tokens, means) for name, (tokens, means) in curves.items() if len(means) > 1}
    if len(curves) < 2 or comparison.options.lower_is_better:
        return
    rows: list[list[Cell]] = [
        [name, *(_first_reaching(*curve, other[-1]) for _, other in curves.values())] for name, curve in curves.items()
    ]
    caption = (
        f"Generated tokens at the first evaluation where a row's {metric} is at least the last one of each column. "
        "Both are means over seeds."
    )
    yield Table("tokens_to_reach", caption, ["variant", *curves], rows)


def _measured_means(runs: Sequence[Run], metric: str) -> tuple[Array, Array]:
    """Returns the mean tokens and mean score, each [step], at the steps where all runs measured both."""
    by_step: dict[float, list[tuple[float, float]]] = defaultdict(list)
    for run in runs:
        lines = np.column_stack([run.columns[name] for name in ("step", "tokens/total", metric)])
        for step, spent, score in lines[np.isfinite(lines).all(axis=1)].tolist():
            by_step[step].append((spent, score))
    means = np.array([np.mean(points, axis=0) for points in by_step.values() if len(points) == len(runs)])
    tokens, scores = means.reshape(-1, 2).T
    return tokens, scores


def _first_reaching(tokens: Array, scores: Array, target: float) -> int | None:
    reached = np.flatnonzero(scores >= target - 1e-12 * abs(target))
    return round(tokens[reached[0]]) if len(reached) else None


def pass_rate_map(visits: History) -> Array:
    """Returns pass rates with shape [bin of tasks, bin of steps], which are NaN where no task was drawn."""
    attempts: Counter[tuple[str, str]] = Counter()
    correct: Counter[tuple[str, str]] = Counter()
    keys = [(str(visit["category"]), visit["task_id"]) for visit in visits]
    for key, visit in zip(keys, visits, strict=True):
        attempts[key] += visit["attempts"]
        correct[key] += visit["correct"]
    order = sorted(attempts, key=lambda key: (key[0], -correct[key] / attempts[key], key[1]))
    height = min(len(order), _MAX_ROWS)
    row = {key: place * height // len(order) for place, key in enumerate(order)}
    columns = _columns(visits)
    sums = np.zeros((2, height, columns.max() + 1))
    for totals, name in zip(sums, ("correct", "attempts"), strict=True):
        np.add.at(totals, ([row[key] for key in keys], columns), [visit[name] for visit in visits])
    return np.where(sums[1] > 0, sums[0] / sums[1].clip(min=1), np.nan)


def _title(name: str) -> str:
    return short(name.replace("=", " = "), 22)


def _columns(visits: History) -> Any:
    steps = np.array([visit["step"] for visit in visits])
    return (steps - 1) * min(steps.max(), _MAX_COLUMNS) // steps.max()


def _draw_map(name: str, visits: History, with_scale: bool, axes: Axes) -> None:
    tasks = {(str(visit["category"]), visit["task_id"]) for visit in visits}
    extent = (0.5, visits[-1]["step"] + 0.5, len(tasks), 0)
    image = axes.imshow(pass_rate_map(visits), vmin=0, vmax=1, aspect="auto", interpolation="none", extent=extent)
    sizes = Counter(sorted(category for category, _ in tasks))
    if 1 < len(sizes) <= _MAX_CATEGORIES:
        ends = np.cumsum(list(sizes.values()))
        axes.set_yticks(ends - np.array(list(sizes.values())) / 2, [short(category, 14) for category in sizes])
    axes.grid(False)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(title=_title(name), xlabel="steps")
    if with_scale:
        axes.figure.colorbar(image, ax=axes, label="pass rate")


def _draw_mix(name: str, visits: History, shown: Sequence[str], axes: Axes) -> None:
    place, columns = {category: index for index, category in enumerate(shown)}, _columns(visits)
    samples = np.zeros((len(shown) + 1, columns.max() + 1))
    rows = [place.get(str(visit["category"]), len(shown)) for visit in visits]
    np.add.at(samples, (rows, columns), [visit["attempts"] for visit in visits])
    steps, drawn = np.linspace(1, visits[-1]["step"], samples.shape[1]), samples.any(axis=0)
    shares = samples[:, drawn] / samples[:, drawn].sum(axis=0)
    axes.stackplot(steps[drawn], shares, colors=[colour(index) for index in range(len(samples))])
    axes.margins(0)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(title=_title(name), xlabel="steps")
