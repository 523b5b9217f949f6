"""What was compared: the settings that differ, and every run."""

from collections.abc import Iterator

from orchestrator.reports.comparison import MAX_SHOWN, Comparison
from orchestrator.reports.sections.base import Block
from orchestrator.reports.settings import differing_settings
from orchestrator.reports.tables import Cell, Table


def blocks(comparison: Comparison) -> Iterator[Block]:
    shown = comparison.variants[:MAX_SHOWN]
    settings = differing_settings([variant.runs[0] for variant in shown], comparison.options.ignored)
    rows: list[list[Cell]] = [
        [key, *(held.get(key) for held in settings)] for key in sorted({key for held in settings for key in held})
    ]
    if rows:
        caption = "Every setting that differs and can change a result."
        yield Table("settings", caption, ["setting", *(variant.label for variant in shown)], rows)

    label_of = {run: variant.label for variant in comparison.variants for run in variant.runs}
    rows = []
    for run in [*label_of, *(run for run in comparison.runs if run not in label_of)]:
        role = label_of.get(run) or f"left out: {comparison.left_out.get(run, 'tuning')}"
        costs = [None if (total := run.last(key)) is None else round(total) for key in ("step", "tokens/total")]
        status = f"{run.status}: {run.reason}" if run.reason else str(run.status)
        rows.append(
            [run.name, role, str(run.seed), run.last(comparison.metric), *costs, run.last("time/total"), status]
        )
    headers = ["run", "variant", "seed", comparison.metric, "steps", "tokens", "seconds", "status"]
    yield Table("runs", "Every run that was found.", headers, rows)
