"""Runs tests that call a candidate's functions. The candidate is another process, which the tests reach by `remote`.

The first message holds the candidate's sources. The tests follow once its process has split off, so they are never in
its memory. A test that passes is run again on an empty solution, to see whether it could have failed.
"""

import builtins
import contextlib
import importlib
import importlib.util
import random
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from .children import child
from .remote import Connection, Gone, Remote, RemoteAsync, RemoteClass

Scope = dict[str, Any]
Collector = Callable[[Scope], str | None]
"""Finds the test functions and classes among these names and runs them. It returns the first failure, if any."""

_FILE = "<test>"
_SPARE_CALLS = 1000


def answer(
    message: Mapping[str, Any], settings: Mapping[str, Any], collector: Collector | None = None
) -> Iterator[tuple[str, str]]:
    """For each test, `passed`, `failed` with the reason, or `void` where passing it shows nothing."""
    with child(lambda down, up: _serve(message["sources"], down, up), settings) as (up, down, _):
        connection = Connection(up, down, of_tests=True)
        checks = settings["receive"]()
        try:
            defined = _definitions(connection, checks["names"])
        except (Exception, Gone) as error:
            yield "failed", f"the code did not load: {describe(error)}"
            return
        for test in checks["tests"]:
            before = connection.requests
            failure = _run(test, checks, defined, collector)
            requests = connection.requests - before
            if failure or connection.is_gone:
                yield "failed", failure or describe(Gone())
            elif not requests and all(map(callable, defined.values())):
                yield "void", "it never calls the response's code"
            elif not _run(test, checks, _emptied(defined, requests + _SPARE_CALLS), collector):
                yield "void", "an empty solution passes it too"
            else:
                yield "passed", ""


def describe(error: BaseException) -> str:
    """The exception, with the line of the test that it came through."""
    if isinstance(error, Gone):
        return "the code ended its process"
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == _FILE]
    words = f"{type(error).__name__}: {str(error)[:200]}".removesuffix(": ")
    return f"line {lines[-1]}: {words}" if lines else words


def _definitions(connection: Connection, wanted: Sequence[str]) -> Scope:
    """What the candidate defines, of the names that occur in the tests."""
    load = connection.ask(0, "getitem", "load")
    names = load()
    read = connection.ask(0, "getitem", "read")
    return {name: read(name) for name in wanted if name in names and not name.startswith("__")}


def _run(test: Mapping[str, Any], checks: Mapping[str, Any], defined: Scope, collector: Collector | None) -> str | None:
    """Run one test as a script, and then its test functions. Returns why it failed, if it did."""
    random.seed(0)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    scope = vars(module)
    scope["__file__"] = _FILE
    try:
        # The candidate must not replace `abs`, `math`, or a helper that the setup defines for the tests.
        scope |= {name: item for name, item in defined.items() if name not in vars(builtins)}
        scope |= _libraries(test["libraries"])
        _offer_as_modules(test["imports"], defined)
        for source in (checks["starter"], checks["setup"]):
            exec(source, scope)
            if name := checks["entry_point"]:
                if name not in defined:
                    return f"the code does not define {name}"
                scope[name] = defined[name]
        try:
            exec(compile(test["source"], _FILE, "exec"), scope)
        except SystemExit as ended:
            if ended.code:
                raise
        if collector and test["is_collected"]:
            theirs = set(map(id, defined.values()))
            own = {
                name: item for name, item in scope.items() if id(item) not in theirs and not isinstance(item, Remote)
            }
            return collector({name: item for name, item in own.items() if name not in test["called"]})
    except BaseException as error:  # pytest's failures are no `Exception`.
        return describe(error)
    return None


def _libraries(wanted: Sequence[tuple[str, str, str]]) -> Scope:
    """The modules that a test uses without importing them, since it counts on the solution's imports."""
    found = {}
    for name, module, attribute in wanted:
        with contextlib.suppress(ImportError):
            if hasattr(library := importlib.import_module(module), attribute):
                found[name] = library
    return found


class _Solution(types.ModuleType):
    """The candidate as a module."""


def _offer_as_modules(imports: Sequence[str], defined: Scope) -> None:
    """Tests import the candidate under any name, such as `solution`. Each one that is not installed stands for it."""
    for name in imports:
        package = name.partition(".")[0]
        if package in sys.modules and not isinstance(sys.modules[package], _Solution):
            continue
        if package in sys.modules or importlib.util.find_spec(package) is None:
            parts = name.split(".")
            module = _Solution(name)
            # The names are in the test's scope already, and `import *` must not replace the test's own imports.
            vars(module).update(dict.fromkeys(parts[1:], module) | defined, __all__=[], __path__=[])
            sys.modules |= {".".join(parts[: count + 1]): module for count in range(len(parts))}


def _emptied(defined: Scope, most_calls: int) -> Scope:
    """The same names, where every function and method returns None and every constant is None."""
    calls = iter(range(most_calls))

    def nothing(*arguments: Any, **keywords: Any) -> None:
        if next(calls, None) is None:  # As in `while not stack.is_empty()`.
            raise Gone

    async def awaited_nothing(*arguments: Any, **keywords: Any) -> None:
        nothing()

    class Empty:
        def __call__(self, *arguments: Any, **keywords: Any) -> "Empty":
            return self

        def __getattr__(self, name: str) -> Any:
            return nothing

    def emptied(item: Any) -> Any:
        if isinstance(item, RemoteClass):
            return Empty()
        if isinstance(item, Remote):
            return awaited_nothing if isinstance(item, RemoteAsync) else nothing
        return item if isinstance(item, type) else None

    return {name: emptied(item) for name, item in defined.items()}


def _serve(sources: Sequence[str], down: BinaryIO, up: BinaryIO) -> None:
    """Run the candidate's code, and answer the tests' requests."""
    scope = vars(sys.modules.setdefault("candidate", types.ModuleType("candidate")))  # Dataclasses look it up.

    def load() -> list[str]:
        random.seed(0)
        for source in sources:
            exec(source, scope)
        return list(scope)

    Connection(down, up, of_tests=False).serve({"load": load, "read": scope.__getitem__})
