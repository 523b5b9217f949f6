"""Helpers for printing to the terminal."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

from orchestrator.printable import printable


class _Console(Console):
    """A console that ignores a closed pipe or terminal, so that losing its reader cannot end a run unsaved."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        """Escapes control characters in all printed text, before rich adds escape codes of its own."""
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(printable(segment.text), segment.style)

    def on_broken_pipe(self) -> None:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, self.file.fileno())
        os.close(nowhere)

    def print(self, *objects: Any, **options: Any) -> None:
        try:
            super().print(*objects, **options)
        except OSError:
            self.on_broken_pipe()


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def console(*, errors: bool = False) -> Console:
    """Returns a console that reads no markup in text and wraps no lines, so that paths can be copied."""
    options: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "soft_wrap": True}
    if in_notebook():  # A kernel sets FORCE_COLOR, and rich would send each line as an HTML block of its own.
        options |= {"force_jupyter": False, "force_terminal": False, "color_system": None}
    return _Console(stderr=errors, **options)


def warn(message: str) -> None:
    console(errors=True).print(f"Warning: {message}", style="yellow")


def command_line(*arguments: str | Path) -> str:
    """Returns a command for the user to type, with the program name that they started Baton by."""
    program = ["python", sys.argv[0]] if Path(sys.argv[0]).name == "run.py" else ["baton"]
    return shlex.join([*program, *map(str, arguments)])


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def near(path: Path) -> Path:
    """Returns the path relative to the working folder if it lies below that, and otherwise the path itself."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Formats a plain table, which is never truncated to the terminal's width."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def labelled(rows: Sequence[tuple[str, str]]) -> str:
    """Formats pairs of a label and a value as indented, aligned lines."""
    return columns(rows, indent="  ")
