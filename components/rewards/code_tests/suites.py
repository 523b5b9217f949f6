"""A row's tests, in the layouts of HumanEval, MBPP, APPS, TACO and LiveCodeBench."""

import ast
import builtins
import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any

from components.data.cells import UnfitRow, column, structured
from components.data.nesting import load_json
from components.rewards.code_tests.harness import NOT_PYTHON, PreparedTest, parsed, prepare_test
from components.types import Task

_TOP_FUNCTION = re.compile(r"^def (\w+)", re.MULTILINE)
_METHOD = re.compile(r"^\s*def ([a-zA-Z]\w*)", re.MULTILINE)


@dataclass(frozen=True)
class CodeTests:
    """Tests that are Python code."""

    tests: tuple[PreparedTest, ...]
    starter: str
    """The prompt, where it is code that the response completes."""
    setup: str
    entry_point: str | None


@dataclass(frozen=True)
class ProgramTests:
    """Inputs, and the outputs that a program has to print."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class CallTests:
    """Lists of arguments, and what a function has to return for them. Both are JSON, so that a suite is hashable."""

    function: str | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """For each call, a list of the results that are accepted."""


Suite = CodeTests | ProgramTests | CallTests


def read_suite(task: Task) -> Suite:
    """Read the tests of a task's row, or raise `UnfitRow`."""
    given = column(task, "tests", "test_list", "test_cases", "input_output", "test")
    cases, function = structured(given, "the tests' column"), None
    if isinstance(cases, dict):
        function = cases.get("fn_name")
        cases = _from_apps(cases)
    cases = [cases] if isinstance(cases, str) else cases
    if not isinstance(cases, list) or not cases:
        raise UnfitRow("it has no tests")
    if all(isinstance(case, str) for case in cases):
        return _code_tests(task, cases)
    if not all(isinstance(case, dict) and case.get("input") is not None and "output" in case for case in cases):
        raise UnfitRow("a test is neither code nor an input with its output")
    if function or any(case.get("testtype") == "functional" for case in cases):
        return _call_tests(cases, function or _function_named_by(task))
    outputs = tuple(_lines(case["output"]) for case in cases)
    if any(case["output"] is None for case in cases) or not any(output.strip() for output in outputs):
        raise UnfitRow("its tests expect no output, so an empty program would pass them")
    return ProgramTests(tuple(_lines(case["input"]) for case in cases), outputs)


def own_solution(task: Task) -> str:
    """The row's reference solution, or "" where it has none."""
    return str(column(task, "code") or task.solution or "")


def _from_apps(cases: dict[str, Any]) -> list[Any]:
    inputs, outputs = cases.get("inputs"), cases.get("outputs")
    if not (isinstance(inputs, list) and isinstance(outputs, list) and len(inputs) == len(outputs)):
        raise UnfitRow("its tests need as many `inputs` as `outputs`")
    return [{"input": given, "output": wanted} for given, wanted in zip(inputs, outputs, strict=True)]


def _code_tests(task: Task, sources: list[str]) -> CodeTests:
    entry_point = column(task, "entry_point")
    starter = task.prompt if isinstance(task.prompt, str) and _defines(task.prompt, entry_point) else ""
    # A row may ask for a function with a builtin's name, as MBPP does for `sum`.
    entry_point = entry_point or next(filter(vars(builtins).get, _TOP_FUNCTION.findall(own_solution(task))), None)
    imports = _lines(structured(column(task, "test_imports") or "", "test_imports"))
    setup = "\n".join([imports, _lines(column(task, "test_setup_code", "setup") or "")])
    tests = tuple(prepare_test(source, entry_point, setup) for source in sources)
    # An entry point may be an expression, such as `Solution().twoSum`.
    return CodeTests(tests, starter, setup, entry_point and re.split(r"\W", str(entry_point))[0])


def _call_tests(cases: list[dict[str, Any]], function: str | None) -> CallTests:
    inputs, outputs = [], []
    for case in cases:
        arguments, wanted = case["input"], case["output"]
        if isinstance(arguments, str):  # LiveCodeBench writes each argument as a line of JSON.
            try:
                arguments = [load_json(line) for line in arguments.split("\n") if line.strip()]
                accepted = [load_json(wanted) if isinstance(wanted, str) else wanted]
            except ValueError as error:
                raise UnfitRow(f"a test's arguments or result are not lines of JSON ({error})") from None
        elif isinstance(arguments, list):  # APPS wraps some results in a list.
            accepted = [wanted, *wanted] if isinstance(wanted, list) and len(wanted) == 1 else [wanted]
        else:
            raise UnfitRow("a test's input is not a list of arguments")
        inputs.append(json.dumps(arguments))
        outputs.append(accepted)
    if all(None in accepted for accepted in outputs):
        raise UnfitRow("its tests expect no result, so an empty function would pass them")
    return CallTests(function, tuple(inputs), tuple(map(json.dumps, outputs)))


def _function_named_by(task: Task) -> str | None:
    metadata = column(task, "metadata")
    with contextlib.suppress(UnfitRow):
        metadata = structured(metadata, "metadata")
    named = metadata.get("func_name") if isinstance(metadata, dict) else None
    in_starter = _METHOD.findall(str(column(task, "starter_code") or ""))
    return named or column(task, "fn_name", "func_name", "entry_point") or next(iter(in_starter), None)


def _lines(value: Any) -> str:
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)


def _defines(code: str, function: str | None) -> bool:
    with contextlib.suppress(*NOT_PYTHON):
        definitions = (node for node in parsed(code).body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        return any(node.name == function for node in definitions)
    return False
