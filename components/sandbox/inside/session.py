"""Runs one piece of code after another among the same variables, as a notebook does."""

import ast
import contextlib
import os
import random
import site
import sys
import textwrap
import traceback
import types
from collections.abc import Iterator, Mapping
from typing import Any

_FILE = "<code>"
_LONGEST_ERROR = 2000
_MAIN = sys.modules["__main__"] = types.ModuleType("__main__")

site.setquit()
random.seed(0)
sys.stdout.reconfigure(line_buffering=True, errors="replace")  # type: ignore[union-attr]


def answer(message: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[str | None]:
    """Run the code, and yield a description of its exception, or None."""
    own, problem = os.getpid(), None
    try:
        _run(message["code"])
    except SystemExit as ended:
        problem = f"SystemExit: {ended.code}" if ended.code else None
    except BaseException as error:
        problem = _in_words(error)
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    if os.getpid() != own:  # The code forked, and only one process may reply.
        os._exit(0)
    yield problem and problem[:_LONGEST_ERROR]


def _run(code: str) -> None:
    """Run the code, and print the value of its last statement if that is an expression."""
    first, newline, rest = textwrap.dedent(code).partition("\n")
    statements = ast.parse((first.lstrip() + newline + rest).lstrip("\n"), _FILE).body
    last = [statements.pop()] if statements and isinstance(statements[-1], ast.Expr) else []
    exec(compile(ast.Module(statements, []), _FILE, "exec"), vars(_MAIN))
    exec(compile(ast.Interactive(last), _FILE, "single"), vars(_MAIN))


def _in_words(error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _FILE]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
