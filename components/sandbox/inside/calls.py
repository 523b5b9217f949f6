"""Calls a function once for each list of arguments. What it should return never enters the sandbox."""

import contextlib
import inspect
import json
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from . import contest
from .children import child

contest.prepare()


def answer(message: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[Any]:
    """For each call, its `result` as JSON holds it, or its `error`."""
    with child(lambda down, up: _run(message, up), settings) as (up, _, _):
        for _ in message["inputs"]:
            try:
                yield json.loads(up.readline())
            except (ValueError, RecursionError):
                yield {"error": "the code ended its process"}
                return


def _run(message: Mapping[str, Any], up: BinaryIO) -> None:
    scope = vars(sys.modules.setdefault("candidate", types.ModuleType("candidate")))
    random.seed(0)
    is_loaded = False
    for arguments in message["inputs"]:
        try:
            if not is_loaded:
                exec(message["source"], scope)
                is_loaded = True
            arguments = [_with_whole_keys(argument) for argument in arguments]
            result = _function(scope, message["function"], arguments)(*arguments)
            reply = json.dumps({"result": result}, default=_as_list)
        except Exception as error:
            reply = json.dumps({"error": f"{type(error).__name__}: {str(error)[:200]}"})
        up.write(reply.encode() + b"\n")
        up.flush()


def _function(scope: dict[str, Any], name: str | None, arguments: Sequence[Any]) -> Callable[..., Any]:
    """The method of `Solution` or the function with that name. Without a name, the first that takes the arguments."""
    methods = {}
    if isinstance(kind := scope.get("Solution"), type):
        solution = kind()
        methods = {key: getattr(solution, key) for key in vars(kind) if inspect.isroutine(getattr(solution, key))}
    # Helpers usually follow the method that uses them, and precede the function.
    functions = {key: item for key, item in reversed(scope.items()) if getattr(item, "__module__", "") == "candidate"}
    for key, function in (*methods.items(), *functions.items()):
        if key == name:
            return function
        if not name and not key.startswith("_") and not isinstance(function, type):
            with contextlib.suppress(TypeError):
                inspect.signature(function).bind(*arguments)
                return function
    if name in scope:
        return scope[name]
    raise NameError(f"the code does not define {name or 'a function that takes these arguments'}")


def _with_whole_keys(argument: Any) -> Any:
    """Turn a dictionary's keys back into integers where JSON has written them as text, as APPS's harness does."""
    with contextlib.suppress(ValueError):
        if isinstance(argument, dict):
            return {int(key): item for key, item in argument.items()}
    return argument


def _as_list(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        return value.tolist()
    if isinstance(value, deque):
        return list(value)
    raise TypeError(f"it returned a {type(value).__name__}, which is not plain data")
