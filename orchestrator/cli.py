"""The command line: finds the command, and turns errors that the user can mend into plain messages."""

import importlib
import os
import sys
from collections.abc import Callable

from components.errors import BatonError, ConfigError, did_you_mean

COMMANDS = {
    "resume": ("DIR [overrides]", "go on from the last checkpoint"),
    "status": ("[DIR]", "how runs stand"),
    "cancel": ("DIR", "save and stop"),
    "eval": ("[overrides]", "evaluate a model without training"),
    "profile": ("[overrides]", "write a data set out with each task's pass rate for a model"),
    "fetch": ("[overrides]", "download models and data ahead, for nodes without internet"),
    "export": ("CHECKPOINT DIR", "write a checkpoint as a Hugging Face model"),
    "score": ("FILE [overrides]", "apply a reward to rows with `response` and `answer`"),
    "compare": ("DIR...", "statistics, a verdict and a report"),
    "ui": ("", "the MLflow UI on this project's runs"),
    "list": ("[GROUP]", "every choice, one line each"),
    "doctor": ("[PART]", "check torch, GPUs, vLLM, SLURM, the sandbox and MLflow"),
    "completion": ("", 'for bash and zsh: eval "$(baton completion)"'),
}


def main(arguments: list[str] | None = None) -> None:
    """Run the `baton` command, and exit with its code."""
    words = sys.argv[1:] if arguments is None else arguments
    sys.exit(run_plainly(lambda: _dispatch(words)))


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


def _dispatch(words: list[str]) -> int:
    command = "train"
    if words and words[0] in COMMANDS:
        command, *words = words
    elif words and words[0] == "train":
        words = words[1:]
    elif words and words[0].isalpha() and not "".join(words[1:]).startswith("="):
        raise ConfigError(f"There is no command {words[0]!r}. {did_you_mean(words[0], COMMANDS)}")
    code: int = importlib.import_module(f"orchestrator.commands.{command}").main(words)
    return code
