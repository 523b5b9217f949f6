"""`status [DIR]`: how runs stand."""

from pathlib import Path

from components.errors import RunError
from orchestrator.commands._arguments import Parser
from orchestrator.console import columns, console, near
from orchestrator.runs.folder import OUTPUTS, RunFolder
from orchestrator.tracking import catch_up


def main(arguments: list[str]) -> int:
    parser = Parser("status", "Show how a run stands, or all runs below a folder.")
    parser.add_argument("folder", type=Path, metavar="DIR", nargs="?", help=f"{OUTPUTS}/ by default")
    given = parser.parse_args(arguments).folder
    root = (given or OUTPUTS).absolute()
    runs = RunFolder.find(root)
    if given and not runs:
        RunFolder.open(given)  # Says why not.
    if not runs:
        console().print(f"There are no runs under {OUTPUTS}/ yet.")
        return 0
    console().print(columns([("run", "status", "step", "reward", "pass@1", "reason"), *map(_row, runs)]))
    catch_up(root, wait=20)
    return 0


def _row(run: RunFolder) -> tuple[str, ...]:
    try:
        (status, reason), lines, steps = run.status(), run.metrics(), run.config()["steps"]
    except RunError as error:
        return str(near(run.path)), "unreadable", "", "", "", str(error)
    latest = {name: value for line in lines for name, value in line.items() if value is not None}
    return (
        str(near(run.path)),
        status,
        "eval" if run.record().get("kind") == "eval" else f"{latest.get('step', 0)}/{steps}",
        f"{latest['reward/mean']:.3f}" if "reward/mean" in latest else "",
        f"{latest['eval/pass_at_1']:.1%}" if "eval/pass_at_1" in latest else "",
        reason.partition("\n")[0],
    )
