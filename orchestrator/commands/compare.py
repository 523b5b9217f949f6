"""`compare DIR...`: which variant won, as a short table, a verdict and a report."""

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table as PrintedTable

from components.errors import ConfigError, RunError
from orchestrator.console import command_line, console, near, warn
from orchestrator.printable import printable
from orchestrator.runs.files import CannotWrite, writing_to
from orchestrator.tracking import catch_up

if TYPE_CHECKING:
    from orchestrator.reports.report import Report

_MOST_ROWS = 12
_SECONDS = 13.0
"""MLflow gets what is left of these. What it misses, `ui` and `status` catch up."""
_LEAST_WAIT = 3.0
"""In less, the mirror would barely have started."""


def main(arguments: list[str]) -> int:
    started = time.monotonic()
    asked = _parser().parse_intermixed_args(arguments)
    if not 0 < asked.alpha < 1:
        raise ConfigError(f"--alpha is a probability between 0 and 1, such as 0.05, not {asked.alpha:g}.")
    # Loaded late, so that --help and a mistyped option do not wait for SciPy and matplotlib.
    from orchestrator.reports.comparison import Options, compare
    from orchestrator.reports.output import write_report
    from orchestrator.reports.report import build_report

    report = build_report(compare(asked.dirs, Options(asked.metric, asked.lower_is_better, asked.alpha, asked.ignore)))
    _print(report)
    out = asked.out or asked.dirs[0] / "compare"
    try:
        with writing_to(out):
            page = write_report(report, out, asked.figures)
    except CannotWrite as error:
        raise RunError(f"{error} --out DIR puts the report elsewhere.") from None
    _print_best_model(report)
    console().print(f"Report: {page}")
    if (wait := int(_SECONDS - (time.monotonic() - started))) >= _LEAST_WAIT and asked.out is None:
        catch_up(asked.dirs[0], wait=wait)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=command_line("compare"),
        description="Find which settings differ, treat seeds as repeats, and say which variant won.",
    )
    add = parser.add_argument
    add("dirs", nargs="+", type=Path, metavar="DIR", help="a run, a grid, a study, or any folder above them")
    add("--metric", metavar="NAME", help="default: test/pass_at_1 where all runs have it, else eval/pass_at_1")
    add("--lower-is-better", action="store_true", help="for a metric such as eval/length")
    add("--alpha", type=float, default=0.05, help="the accepted chance of a false difference (default: 0.05)")
    add("--ignore", action="append", default=[], metavar="KEY", help="treat runs that differ in KEY as repeats")
    add("--figures", choices=["svg", "pdf"], default="svg", help="the format of the figure files (default: svg)")
    add("--out", type=Path, metavar="DIR", help="default: compare/ under the first DIR")
    return parser


def _print(report: "Report") -> None:
    from orchestrator.reports.tables import cell_parts, cell_text

    scores, out = report.scores, console()
    table = PrintedTable(box=None, pad_edge=False)
    for column, header in enumerate(scores.headers):
        table.add_column(header, justify="right" if column else "left", overflow="fold", no_wrap=column > 0)
    for row in scores.rows[:_MOST_ROWS]:
        label, seeds, mean, iqm, spread = row
        table.add_row(
            " ".join(printable(cell_text(label)).split()),
            cell_text(seeds),
            cell_text(mean),
            cell_parts(iqm)[0],
            cell_text(spread),
        )
    if not out.is_terminal:
        out.width = 10_000  # In a log file, a row stays one line.
    out.print(scores.caption)
    out.print(table, soft_wrap=False)
    if len(scores.rows) > _MOST_ROWS:
        out.print(f"and {len(scores.rows) - _MOST_ROWS} more in the report")
    out.print(f"\n{report.conclusion.headline}", style="bold")
    out.print(report.conclusion.explanation)
    for warning in report.warnings:
        warn(warning)


def _print_best_model(report: "Report") -> None:
    from orchestrator.reports.fairness import why_unranked

    comparison = report.comparison
    sign = -1 if comparison.options.lower_is_better else 1
    leaders = [run for variant in comparison.variants[:1] for run in variant.runs if run.folder.model_dir.is_dir()]
    if leaders and len(comparison.compared) > 1 and not why_unranked(comparison):
        best = max(leaders, key=lambda run: sign * (run.last(comparison.metric) or 0))
        whose = "winner" if report.conclusion.winner else "first row"
        console().print(f"The {whose}'s best model, in Hugging Face's format: {near(best.folder.model_dir)}")
