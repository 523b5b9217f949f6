"""Starts the mirror's process, and reports its problems to the caller."""

import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from components.utils.processes import start_module
from orchestrator.console import command_line, warn


class MirrorProcess:
    """The child writes one line per pass, with any problem. A line on its standard input requests the last pass."""

    def __init__(self, roots: Sequence[Path], *, follow: bool, on_warning: Callable[[str], None] = warn) -> None:
        self._on_warning = on_warning
        self.is_failing = False
        self.has_warned = False
        self.first_pass = threading.Event()
        self._child: subprocess.Popen[bytes] | None = None
        self._listener = threading.Thread(target=self._listen, name="mirror-listener", daemon=True)
        try:
            self._child = start_module(
                "orchestrator.tracking.worker",
                "follow" if follow else "once",
                *map(str, roots),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                process_group=0,  # Out of reach of Ctrl-C, also before the child has set its handlers.
            )
            self._listener.start()
        except (OSError, RuntimeError) as error:
            self._warn(f"the mirror could not start ({error})")
            self.first_pass.set()

    def finish(self, wait: float) -> None:
        """Waits up to `wait` seconds for the last pass, and then kills the process."""
        if self._child is None:
            return
        try:
            with suppress(BrokenPipeError):
                self._child.stdin.write(b"\n")  # type: ignore[union-attr]
            code = self._child.wait(wait)
            problem = f"the mirror ended with code {code}" if code else ""
        except subprocess.TimeoutExpired:
            problem = f"the mirror needed more than {wait:g} s"
        finally:
            self.kill()
        if problem:
            self._warn(problem)

    def kill(self) -> None:
        if self._child is None:
            return
        self._child.kill()
        with suppress(subprocess.TimeoutExpired):  # A process that waits for a dead disk cannot be reaped.
            self._child.wait(1)
        self._child.stdin.close()  # type: ignore[union-attr]
        if self._listener.is_alive():
            self._listener.join(1)

    def _listen(self) -> None:
        with self._child.stdout as answers:  # type: ignore[union-attr]
            for line in answers:
                problem = line.decode(errors="replace").strip()
                self.is_failing = bool(problem)
                if problem:
                    self._warn(problem)
                self.first_pass.set()

    def _warn(self, problem: str) -> None:
        if not self.has_warned:
            self.has_warned = True
            with suppress(OSError, ValueError):  # The terminal may be gone.
                self._on_warning(
                    f"MLflow is behind: {problem}. Nothing is lost, and `{command_line('ui')}` catches it up."
                )
