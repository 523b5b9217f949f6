"""A single panel of curves at the width of a paper's column, and its data."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure as Canvas

from components.errors import ConfigError, RunError
from orchestrator.reports.comparison import Options, load_comparison
from orchestrator.reports.figures import in_style, save, short
from orchestrator.reports.runs import Run
from orchestrator.reports.sections.curves import COSTS, band, draw_bands
from orchestrator.reports.tables import Table, as_csv
from orchestrator.runs.files import writing_to


@dataclass(frozen=True)
class Panel:
    metric: str
    against: str
    series: Mapping[str, Sequence[Run]]
    """In the order of their labels, so that a variant has one colour in all panels."""
    warnings: Sequence[str]

    @property
    def labels(self) -> list[str]:
        return [*self.series, self.metric, COSTS[self.against]]


def load_panel(roots: Sequence[Path], metric: str | None, against: str, ignored: Sequence[str]) -> Panel:
    comparison = load_comparison(roots, Options(metric, ignored=ignored))
    if metric is None and comparison.metric.startswith("test/"):
        return load_panel(roots, comparison.metric.replace("test/", "eval/"), against, ignored)
    series = {
        f"{variant.label} on {task}" if task else variant.label: runs
        for variant in comparison.variants
        for task, runs in variant.tasks.items()
    }
    drawn = {label: runs for label, runs in sorted(series.items()) if band(runs, comparison.metric, against)}
    if not drawn:
        raise RunError(f"No run has {comparison.metric} at two steps or more, so there is no curve to draw.")
    warnings = [
        *comparison.unreadable,
        *(f"{run.name} is left out ({why})." for run, why in comparison.left_out.items()),
    ]
    return Panel(comparison.metric, against, drawn, warnings)


def refuse_unused_names(panels: Sequence[Panel], names: Mapping[str, str]) -> None:
    labels = list(dict.fromkeys(label for panel in panels for label in panel.labels))
    if unknown := [name for name in names if name not in labels]:
        raise ConfigError(f"--rename finds no label {unknown[0]!r}. There are: {', '.join(map(repr, labels))}.")


def write_panel(panel: Panel, names: Mapping[str, str], size: Sequence[float], suffix: str, folder: Path) -> Path:
    """The line is the mean over seeds, and the band runs from the lowest seed to the highest."""
    *labels, vertical, horizontal = (names.get(label, label) for label in panel.labels)
    with in_style(font_size=8):
        canvas, drawn = Canvas(figsize=(size[0], size[1]), dpi=300, layout="constrained"), io.BytesIO()
        bands = [band(runs, panel.metric, panel.against) for runs in panel.series.values()]
        draw_bands(bands, panel.metric, panel.against, axes := canvas.subplots())
        axes.set(xlabel=short(horizontal), ylabel=short(vertical))
        if len(labels) > 1:
            characters = int(14 * size[0])
            shown = [short(label, characters) for label in labels]
            columns = max(1, characters // (max(map(len, shown)) + 6))
            canvas.legend(axes.lines, shown, loc="outside upper center", ncols=columns, fontsize=7)
        save(canvas, drawn, suffix)
    rows = [
        [label, run.name, run.seed, int(x) if x.is_integer() else x, y]
        for label, runs in zip(labels, panel.series.values(), strict=True)
        for run in runs
        for x, y in zip(*(each.tolist() for each in run.curve(panel.metric, panel.against)), strict=True)
    ]
    table = Table("", "", ["curve", "run", "seed", panel.against, panel.metric], rows)
    stem = panel.metric if panel.against == "step" else f"{panel.metric}_by_{panel.against.partition('/')[0]}"
    file = folder / (re.sub(r"[^\w@-]+", "_", stem) + f".{suffix}")
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        file.write_bytes(drawn.getvalue())
        file.with_suffix(".csv").write_bytes(as_csv(table).encode(errors="backslashreplace"))
    return file
