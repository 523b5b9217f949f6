"""What commands print."""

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
    """A reader that has gone, such as `tee` after Ctrl-C or a closed terminal, must not end a run unsaved."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        """All that is printed passes through here, before rich adds escape codes of its own."""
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


def console(*, errors: bool = False) -> Console:
    """Users' text is never read as markup, and lines are not broken, so that paths can be copied."""
    return _Console(stderr=errors, markup=False, highlight=False, emoji=False, soft_wrap=True)


def warn(message: str) -> None:
    console(errors=True).print(f"Warning: {message}", style="yellow")


def command_line(*arguments: str | Path) -> str:
    """A command for the user to type, under the name that they started Baton by."""
    program = ["python", sys.argv[0]] if Path(sys.argv[0]).name == "run.py" else ["baton"]
    return shlex.join([*program, *map(str, arguments)])


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def near(path: Path) -> Path:
    """The path from the working folder, where it lies below that."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """A plain table, which no terminal's width cuts short."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def labelled(rows: Sequence[tuple[str, str]]) -> str:
    """Indented lines of a label and a fact."""
    return columns(rows, indent="  ")
