"""How a process of ours ends: an error that the user can mend becomes a plain message and an exit code."""

import os
import sys
from collections.abc import Callable

from components.errors import BatonError


def run_plainly(program: Callable[[], int]) -> int:
    """The exit code of `program`. Only a fault in code, ours or the user's, gets a traceback."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        return program()
    except BatonError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in `baton list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        if error.filename is None:
            raise
        print(f"Error: {error.filename}: {error.strerror}.", file=sys.stderr)
        return 1
