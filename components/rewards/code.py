"""Python code, graded by its tests in a sandbox."""

import ast
import builtins
import contextlib
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from components.data.cells import UnfitRow, column, structured
from components.rewards.answers.blocks import last_fenced
from components.rewards.failures import not_scored
from components.rewards.rows import RowChecked, said
from components.sandbox.runner import Outcome, Runner
from components.sandbox.spec import Sandbox
from components.types import Episode, Failure, Score, Task

_TOP_FUNCTION = re.compile(r"^def (\w+)", re.MULTILINE)
_NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True)
class Suite:
    """Either `tests`, which are code, or `inputs` with the `outputs` that a program has to print."""

    tests: tuple[str, ...] = ()
    setup: str = ""
    starter: str = ""
    entry_point: str | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


class CodeReward(RowChecked[Suite]):
    """The share of the row's tests that the response's last Python block passes, or with all_or_nothing, 1 for all."""

    verifies = True
    name = "code"
    advice = (
        'Give each row `tests`: a list of assert statements, or of {"input": …, "output": …}. '
        "The layouts of HumanEval, MBPP and APPS work too."
    )

    def __init__(self, all_or_nothing: bool = False, sandbox: Sandbox = Sandbox()) -> None:  # noqa: B008
        self.all_or_nothing = all_or_nothing
        self._runner = Runner(sandbox)

    def check(self, tasks: Sequence[Task]) -> None:
        self._runner.require()
        super().check(tasks)

    def expected(self, task: Task) -> Suite:
        given = column(task, "tests", "test_list", "test_cases", "input_output", "test")
        cases, entry_point = structured(given, "the tests' column"), column(task, "entry_point")
        if isinstance(cases, dict):
            cases = _from_apps(cases)
        cases = [cases] if isinstance(cases, str) else cases
        if not isinstance(cases, list) or not cases:
            raise UnfitRow("it has no tests")
        if all(isinstance(case, dict) and None not in (case.get("input"), case.get("output")) for case in cases):
            return Suite(
                inputs=tuple(_lines(case["input"]) for case in cases),
                outputs=tuple(_lines(case["output"]) for case in cases),
            )
        starter = task.prompt if isinstance(task.prompt, str) and _defines(task.prompt, entry_point) else ""
        # A row may ask for a function with a builtin's name, as MBPP does for `sum`.
        entry_point = entry_point or next(filter(vars(builtins).get, _TOP_FUNCTION.findall(_own_code(task))), None)
        imports = _lines(structured(column(task, "test_imports") or "", "test_imports"))
        setup = "\n".join([starter, imports, _lines(column(task, "test_setup_code", "setup") or "")])
        return Suite(tuple(_as_test(case, entry_point) for case in cases), setup, starter, entry_point)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        tasks = {episode.task.id: episode.task for episode in episodes}
        suites = {key: self.expected(task) for key, task in tasks.items()}
        return self._runner.map(self._grade, [(_code(said(each)), suites[each.task.id]) for each in episodes])

    def reference(self, task: Task) -> str | None:
        return _own_code(task) or None

    def close(self) -> None:
        self._runner.close()

    def _grade(self, attempt: tuple[str, Suite]) -> Score:
        code, suite = attempt
        if suite.inputs:
            outcome = self._runner.run("script", {"source": code, "inputs": suite.inputs})
            printed = zip(outcome.replies, suite.outputs, strict=False)
            passed = sum(isinstance(found, str) and _trimmed(found) == _trimmed(wanted) for found, wanted in printed)
        else:
            # An indented response is the rest of the prompt's function.
            is_body = suite.starter and code.lstrip("\r\n").startswith((" ", "\t"))
            sources = [f"{suite.starter}\n{code}"] if is_body else [suite.starter, code]
            entry_points = [suite.entry_point] if suite.entry_point else []
            checks = {"setup": suite.setup, "tests": suite.tests, "entry_points": entry_points}
            outcome = self._runner.run("tests", {"sources": sources}, checks)
            passed = sum(reply is True for reply in outcome.replies)
        share = passed / len(suite.tests or suite.inputs)
        correct = share == 1
        reward = float(correct) if self.all_or_nothing else share
        return in_sandbox(Score(reward, correct, {"passed": share}, success=correct), outcome)


def in_sandbox(score: Score, outcome: Outcome) -> Score:
    """An overrun is the response's doing and is counted. Only a fault of the sandbox leaves it unscored."""
    if outcome.fault:
        return not_scored(outcome.fault)
    if overrun := outcome.overrun:
        return replace(score, failure=Failure.TIMEOUT, detail=str(overrun))
    return score


def _own_code(task: Task) -> str:
    return str(column(task, "code") or task.solution or "")


def _code(response: str) -> str:
    block = last_fenced(response, ("python", "py", "python3"))
    return response if block is None else block


def _trimmed(output: str) -> list[str]:
    return [line.rstrip() for line in output.rstrip().split("\n")]


def _lines(value: Any) -> str:
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)


def _from_apps(cases: dict[str, Any]) -> list[Any]:
    inputs, outputs, function = cases.get("inputs"), cases.get("outputs"), cases.get("fn_name")
    if not (isinstance(inputs, list) and isinstance(outputs, list) and len(inputs) == len(outputs)):
        raise UnfitRow("its tests need as many `inputs` as `outputs`")
    pairs = zip(inputs, outputs, strict=True)
    if not function:
        return [{"input": given, "output": wanted} for given, wanted in pairs]
    # APPS wraps some results in a list, and some functions in a class.
    called = f"(Solution().{function} if 'Solution' in globals() else {function})"
    return [f"found = {called}(*{given!r})\nassert {wanted!r} in (found, [found])" for given, wanted in pairs]


def _parsed(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


def _defines(code: str, function: str | None) -> bool:
    with contextlib.suppress(*_NOT_PYTHON):
        return any(isinstance(node, ast.FunctionDef) and node.name == function for node in _parsed(code).body)
    return False


def _as_test(case: Any, entry_point: str | None) -> str:
    if not isinstance(case, str):
        raise UnfitRow("a test is neither code nor an input with its output")
    try:
        statements = _parsed(case).body
    except _NOT_PYTHON as error:
        raise UnfitRow(f"a test is not Python ({error})") from None
    functions = [node.name for node in statements if isinstance(node, ast.FunctionDef)]
    if any(not isinstance(node, ast.FunctionDef | ast.Assign | ast.Import | ast.ImportFrom) for node in statements):
        if any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare) for node in statements):
            raise UnfitRow("a test compares without `assert`, so it could not fail")
        if "unittest.TestCase" not in case and "__main__" not in case:
            return case
        raise UnfitRow("a test is a unittest class or stands behind `__main__`, so it would not run")
    calls = [f"check({entry_point})"] if "check" in functions and entry_point else []
    calls += [f"{name}()" for name in functions if name.startswith("test")]
    if not calls:
        raise UnfitRow("a test only defines things, so it could not fail (a `check` function needs `entry_point`)")
    return "\n".join([case, *calls])
