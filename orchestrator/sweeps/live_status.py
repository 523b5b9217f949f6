"""Shows the progress of the runs while the driver works."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.live import Live
from rich.text import Text

from orchestrator.console import console
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.executors.base import Executor
from orchestrator.sweeps.status_table import ACCURACY, rows, table

_REFRESH = 2.0


@contextmanager
def live_table(executor: Executor) -> Iterator[Callable[[], None]]:
    """Yields a function that refreshes a table of the running runs, if the output is a terminal."""
    terminal = console()
    if not terminal.is_interactive:
        yield lambda: None
        return
    objective = (StudyFolder(executor.root).record().get("objectives") or [ACCURACY])[0]
    live, due = Live(console=terminal, auto_refresh=False, transient=True), 0.0

    def show() -> None:
        nonlocal due
        if time.monotonic() > due and executor.running:
            due = time.monotonic() + _REFRESH
            text = table(rows(executor.running[: terminal.height - 3], executor.root, objective), objective)
            with suppress(OSError):  # The terminal may be gone.
                live.update(Text(f"\n{text}", no_wrap=True, overflow="ellipsis"), refresh=True)

    live.start()
    try:
        yield show
    finally:
        with suppress(OSError):
            live.stop()


@contextmanager
def following_log(run: RunFolder) -> Iterator[Callable[[], None]]:
    """Yields a function that prints the new lines of a run's log, so that a SLURM run looks like a local one."""
    file = run.log_file
    position = file.stat().st_size if file.exists() else 0

    def show() -> None:
        nonlocal position
        with suppress(OSError), file.open("rb") as log:
            log.seek(position)
            lines, newline, _ = log.read().rpartition(b"\n")
            position += len(lines + newline)
            if newline:
                console().print(lines.decode(errors="replace"))

    yield show
    show()
