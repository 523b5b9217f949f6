"""What commands print."""

import shlex
import sys
from pathlib import Path

from rich.console import Console


def console(*, errors: bool = False) -> Console:
    """Users' text is never read as markup, and lines are not broken, so that paths can be copied."""
    return Console(stderr=errors, markup=False, highlight=False, emoji=False, soft_wrap=True)


def warn(message: str) -> None:
    console(errors=True).print(f"Warning: {message}", style="yellow")


def command_line(*arguments: str | Path) -> str:
    """A command for the user to type, under the name that they started Baton by."""
    program = ["python", sys.argv[0]] if Path(sys.argv[0]).name == "run.py" else ["baton"]
    return shlex.join([*program, *map(str, arguments)])
