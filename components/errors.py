"""Errors that the user can mend. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class BatonError(Exception):
    """The root of Baton's errors. A message names the cause and the fix."""


class ConfigError(BatonError, ValueError):
    """A setting is unknown, out of range, or at odds with another."""


class DataError(BatonError, ValueError):
    """An input file cannot be read as it stands."""


class RunError(BatonError, RuntimeError):
    """A run cannot start or go on."""


class Diverged(RunError):
    """Training has gone wrong, so that the present weights are not worth saving."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them when none is near."""
    known = sorted(choices)
    close = difflib.get_close_matches(word.lower(), known, n=5)
    swapped = [name for name in close if sorted(name) == sorted(word.lower())]  # gpro is as near to gspo as to grpo.
    near = swapped or close or [name for name in known if word and word in name]
    if near:
        return f"Did you mean {near[0]}?"
    return f"Choose from: {', '.join(known)}." if known else "There is nothing to choose from."
