"""`compare DIR...`: which variant won, as a short table, a verdict and a report."""

import argparse
import time
from pathlib import Path

from rich.table import Table

from orchestrator.console import command_line, console, near, warn
from orchestrator.reports.compare import FIGURE_FORMATS, ReportNotWritten, compare, send_to_mlflow
from orchestrator.reports.result import HEADERS, ComparisonResult


def main(arguments: list[str]) -> int:
    started = time.monotonic()
    options = vars(_parser().parse_intermixed_args(arguments))
    dirs = options.pop("dirs")
    try:
        result = compare(*dirs, **options, update_mlflow=False)
    except ReportNotWritten as error:
        _print_verdict(error.result)
        raise
    _print_verdict(result)
    if result.best_model:
        whose = "winner" if result.winner else "first row"
        console().print(f"The {whose}'s best model, in Hugging Face's format: {near(result.best_model)}")
    console().print(f"Report: {result.report}")
    if options["out"] is None:  # MLflow comes last, so that the verdict does not wait for it.
        for warning in send_to_mlflow(dirs[0], started):
            warn(warning)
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
    add("--figures", choices=FIGURE_FORMATS, default="svg", help="the format of the figure files (default: svg)")
    add("--out", type=Path, metavar="DIR", help="default: compare/ under the first DIR")
    return parser


def _print_verdict(result: ComparisonResult) -> None:
    table, terminal = Table(box=None, pad_edge=False), console()
    for column, header in enumerate(HEADERS):
        table.add_column(header, justify="right" if column else "left", overflow="fold", no_wrap=column > 0)
    for row in result.table_rows():
        table.add_row(*row)
    if not terminal.is_terminal:
        terminal.width = 10_000  # In a log file, a row stays on one line.
    terminal.print(result.table_caption())
    terminal.print(table, soft_wrap=False)
    terminal.print(f"\n{result.verdict}", style="bold")
    terminal.print(result.explanation)
    for warning in result.warnings:
        warn(warning)
