"""How a command ends: an error that the user can fix becomes a plain message and an exit code, with no traceback."""

import logging
import os
import sys
import traceback
from collections.abc import Callable
from types import TracebackType

from components.errors import BatonError
from orchestrator.printable import printable


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _print_traceback(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    print(printable("".join(traceback.format_exception(kind, error, frames))), end="", file=sys.stderr)


def run_plainly(program: Callable[[], int]) -> int:
    """The exit code of `program`. Only a fault in code, ours or the user's, gets a traceback."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # A warning or an exception may quote a prompt.
    sys.excepthook = _print_traceback
    if logging.lastResort:
        logging.lastResort.setFormatter(_PrintableFormatter())
    try:
        return program()
    except BatonError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in `baton list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        if error.filename is None:
            raise
        print(printable(f"Error: {error.filename}: {error.strerror}."), file=sys.stderr)
        return 1
