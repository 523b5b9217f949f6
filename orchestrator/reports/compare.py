"""Compares runs and writes the report. The `compare` command and `baton.compare` both call this module.

SciPy and matplotlib are slow to import, so they load at the first comparison and not with this module.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from components.errors import ConfigError, RunError
from orchestrator.reports.result import ComparisonResult
from orchestrator.runs.files import CannotWrite, writing_to
from orchestrator.tracking import catch_up

FIGURE_FORMATS = ("svg", "pdf")
_TOTAL_SECONDS = 13.0
"""The MLflow update gets what the comparison has left of this time. `ui` and `status` later send the rest."""
_MIN_MLFLOW_SECONDS = 3.0
"""In less time than this, the mirror's process would barely have started."""


class ReportNotWritten(RunError):
    """The runs were compared, but the report could not be saved. `result` holds the scores and the verdict."""

    result: ComparisonResult


def compare(
    *paths: str | os.PathLike[str],
    metric: str | None = None,
    lower_is_better: bool = False,
    alpha: float = 0.05,
    ignore: str | Sequence[str] = (),
    figures: Literal["svg", "pdf"] = "svg",
    out: str | os.PathLike[str] | None = None,
    update_mlflow: bool = True,
) -> ComparisonResult:
    """Groups runs by the settings that differ, treats seeds as repeats, tests which variant won, and writes a report.

    Args:
        paths: Runs, grids, studies, or any folders above them.
        metric: The metric whose last value is compared. The default is `test/pass_at_1` if all runs have it, and
            otherwise `eval/pass_at_1`.
        lower_is_better: Set this for a metric such as `eval/length`. A `…/loss` does not need it.
        alpha: The significance level, which is the accepted chance of a false difference.
        ignore: One or several config keys. Runs that differ only in these count as repeats.
        figures: The format of the figure files.
        out: The report's folder. The default is `compare/` under the first path.
        update_mlflow: Whether to spend a few seconds on sending the first path and its report to MLflow. With `out`,
            nothing is sent.

    Raises:
        BatonError: If an argument is invalid, a path holds no readable run, or the report cannot be written.
    """
    started = time.monotonic()
    if not paths:
        raise ConfigError("There is nothing to compare. Give the folder of a run, a grid or a study.")
    if not isinstance(alpha, int | float) or not 0 < alpha < 1:
        raise ConfigError(f"alpha (--alpha) is a probability between 0 and 1, such as 0.05, not {alpha!r}.")
    if figures not in FIGURE_FORMATS:
        raise ConfigError(f"figures is {' or '.join(FIGURE_FORMATS)}, not {figures!r}.")
    roots = [_as_path(path) for path in paths]
    folder = roots[0] / "compare" if out is None else _as_path(out)
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)

    from orchestrator.reports.comparison import Options, load_comparison
    from orchestrator.reports.output import PAGE, write_report
    from orchestrator.reports.report import build_report

    try:
        report = build_report(load_comparison(roots, Options(metric, lower_is_better, alpha, ignored)))
    except OSError as error:
        raise RunError(f"The runs cannot be read: {error}.") from None
    result = report.result(folder / PAGE)
    try:
        with writing_to(folder):
            write_report(report, folder, figures)
    except OSError as error:
        cause = error if isinstance(error, CannotWrite) else f"{folder} cannot be written: {error.strerror or error}."
        failure = ReportNotWritten(f"{cause} --out DIR (in Python, out=DIR) puts the report elsewhere.")
        failure.result = result
        raise failure from None
    if update_mlflow and out is None:
        return replace(result, warnings=(*result.warnings, *send_to_mlflow(roots[0], started)))
    return result


def send_to_mlflow(root: Path, started: float) -> list[str]:
    """Updates MLflow in the time that is left since `started`, a `time.monotonic()`, and returns any warning."""
    warnings: list[str] = []
    seconds = int(_TOTAL_SECONDS - (time.monotonic() - started))
    if seconds >= _MIN_MLFLOW_SECONDS:
        catch_up(root, wait=seconds, on_warning=warnings.append)
    return warnings


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        advice = " Unpack it, as in compare(*paths)." if isinstance(path, list | tuple) else ""
        raise ConfigError(f"A folder is given as a string or a Path, not as a {type(path).__name__}.{advice}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - unlike Path.expanduser, it accepts a name such as ~old
