"""The command line: finds the command and runs it."""

import importlib
import sys

from components.errors import ConfigError, did_you_mean
from orchestrator.commands import COMMANDS
from orchestrator.exits import run_plainly
from orchestrator.processes import torchrun

_ONLY_SHOWS = {"-h", "--help", "-c", "--cfg", "--info", "--hydra-help"}


def main(arguments: list[str] | None = None) -> None:
    """Run the `baton` command, and exit with its code."""
    words = sys.argv[1:] if arguments is None else arguments
    sys.exit(run_plainly(lambda: _dispatch(words)))


def _dispatch(words: list[str]) -> int:
    command = "train"
    if words and words[0] in COMMANDS:
        command, *words = words
    elif words and words[0] == "train":
        words = words[1:]
    elif words and words[0].isalpha() and not "".join(words[1:]).startswith("="):
        raise ConfigError(f"There is no command {words[0]!r}. {did_you_mean(words[0], COMMANDS)}")
    if torchrun.is_other_rank():
        from orchestrator.processes.local import join_under_torchrun

        starts_a_run = command in ("train", "eval", "resume", "profile") and not _ONLY_SHOWS.intersection(words)
        return join_under_torchrun()[1] if starts_a_run else 0
    code: int = importlib.import_module(f"orchestrator.commands.{command}").main(words)
    return code
