"""Runs tests as `tests` does, and then lets pytest run their test functions and classes, unittest's included.

pytest is imported here, before the sandbox is ready, so that loading it does not count against a response's time.
"""

import asyncio
import functools
import inspect
import os
import types
import unittest
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from . import tests

_FILE = Path(__file__)
_OPTIONS = [
    *("--exitfirst", "--quiet", "--tb=no", "--capture=no", "--assert=plain", "--disable-warnings"),
    # The candidate can write files, so pytest must read none.
    *("--noconftest", "-c", os.devnull, f"--rootdir={_FILE.parent}", f"--confcutdir={_FILE.parent}"),
    *("-p", "no:cacheprovider", "-p", "no:faulthandler", "-p", "no:unraisableexception"),
]
_run_pytest = pytest.main


def answer(message: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return tests.answer(message, settings, _collect_and_run)


def _collect_and_run(names: tests.Scope) -> str | None:
    plugin = _InMemory(names)
    status = _run_pytest([*_OPTIONS, str(_FILE)], plugins=[plugin])
    if status == pytest.ExitCode.OK:
        return None
    return plugin.failure or f"pytest ended with {pytest.ExitCode(status).name}"


def _left_to_the_harness(*arguments: Any, **keywords: Any) -> int:
    """Takes the place of `unittest.main` and `pytest.main`, with which many test files end."""
    return 0


vars(unittest)["main"] = vars(pytest)["main"] = _left_to_the_harness


class _InMemory:
    """A plugin that gives pytest the tests in place of this file. On disk, the candidate could read them."""

    def __init__(self, names: tests.Scope) -> None:
        self._module = types.ModuleType("__main__")
        # pytest would run the FunctionTestCase that `from unittest import *` brings.
        vars(self._module).update({name: item for name, item in names.items() if item is not unittest.FunctionTestCase})
        self.failure = ""

    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector:
        return pytest.Dir.from_parent(parent, path=path)

    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.Module:
        collector = pytest.Module.from_parent(parent, path=module_path)
        collector.obj = self._module
        return collector

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
        """Run an async test on an event loop of its own, as pytest-asyncio does."""
        function = pyfuncitem.obj
        if inspect.iscoroutinefunction(function):
            pyfuncitem.obj = functools.wraps(function)(lambda **fixtures: asyncio.run(function(**fixtures)))

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
        if call.excinfo and not self.failure:
            self.failure = f"{node.name[:100]}, {tests.describe(call.excinfo.value)}"
