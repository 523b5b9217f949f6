"""`cancel DIR`: save and stop."""

import time
from pathlib import Path

from components.errors import RunError
from orchestrator.commands._arguments import Parser
from orchestrator.console import command_line, console, near
from orchestrator.runs.folder import RunFolder, Status

_REASON = "by the cancel command"
_WAIT = 120.0


def main(arguments: list[str]) -> int:
    parser = Parser("cancel", "Stop a run. It saves its last completed step, and can be resumed.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = RunFolder.open(parser.parse_args(arguments).folder)
    if folder.status()[0] not in (Status.QUEUED, Status.RUNNING):
        console().print(f"{near(folder.path)} is not running: it is {folder.status()[0]}.")
        return 0
    folder.request_stop(Status.CANCELLED, _REASON)
    deadline = time.monotonic() + _WAIT
    while folder.is_held():
        if time.monotonic() > deadline:
            raise RunError(f"The run has been told to stop and is still at work. See `{command_line('status')}` later.")
    if folder.record()["status"] in (Status.QUEUED, Status.RUNNING):
        folder.set_status(Status.CANCELLED, _REASON)
    console().print(f"{near(folder.path)} is {folder.status()[0]}.")
    return 0
