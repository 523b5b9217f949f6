"""Python code, graded by its tests in a sandbox."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from enum import StrEnum
from typing import Any

from components.rewards.answers.blocks import last_fenced
from components.rewards.code_tests.harness import NOT_PYTHON, parsed
from components.rewards.code_tests.suites import CallTests, CodeTests, ProgramTests, Suite, own_solution, read_suite
from components.rewards.rows import RowChecked, said
from components.rewards.scoring.failures import not_scored
from components.sandbox.runner import Outcome, Runner
from components.sandbox.spec import Sandbox
from components.types import Episode, Failure, Score, Task

_TOLERANCE = 1e-6
_DECIMAL = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    VOID = "void"
    """It passed, but an empty solution would have too. Such a test can only lower the reward."""


Verdicts = list[tuple[str, str]]
"""For each test that was reached, its `Result` and the reason."""


class CodeReward(RowChecked[Suite]):
    """The share of the row's tests that the response's last Python block passes, or with all_or_nothing, 1 for all.

    A test that never reaches the code, or that an empty solution passes too, counts only where it fails.
    """

    verifies = True
    uses_rank_resources = True
    name = "code"
    advice = (
        'Give each row `tests`: a list of assert statements or test files, or of {"input": …, "output": …}. '
        "The layouts of HumanEval, MBPP and APPS work too."
    )

    def __init__(self, all_or_nothing: bool = False, sandbox: Sandbox = Sandbox()) -> None:  # noqa: B008
        self.all_or_nothing = all_or_nothing
        self._runner = Runner(sandbox)

    def check(self, tasks: Sequence[Task]) -> None:
        self._runner.require()
        super().check(tasks)

    def expected(self, task: Task) -> Suite:
        return read_suite(task)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        # By object, since rows with one prompt may share an id and still have tests of their own.
        tasks = {id(episode.task): episode.task for episode in episodes}
        suites = {key: self.expected(task) for key, task in tasks.items()}
        return self._runner.map(self._grade, [(_code(said(each)), suites[id(each.task)]) for each in episodes])

    def reference(self, task: Task) -> str | None:
        """Return the row's solution, unless it is prose or the body of a function that the row does not begin."""
        solution = own_solution(task)
        if not getattr(self.expected(task), "starter", ""):
            try:
                parsed(_code(solution))
            except NOT_PYTHON:
                return None
        return solution or None

    def close(self) -> None:
        self._runner.close()

    def _grade(self, attempt: tuple[str, Suite]) -> Score:
        code, suite = attempt
        if isinstance(suite, CodeTests):
            outcome = self._run_tests(code, suite)
            verdicts, total = outcome.replies, len(suite.tests)
        elif isinstance(suite, ProgramTests):
            outcome = self._runner.run("script", {"source": code, "inputs": suite.inputs})
            verdicts, total = list(map(_judge_output, outcome.replies, suite.outputs)), len(suite.inputs)
        else:
            outcome = self._run_calls(code, suite)
            verdicts, total = list(map(_judge_result, outcome.replies, suite.outputs)), len(suite.inputs)
        counts = Counter(result for result, _ in verdicts)
        share = counts[Result.PASSED] / max(total - counts[Result.VOID], 1)
        correct = share == 1
        reward = float(correct) if self.all_or_nothing else share
        detail = "" if correct else _first_fault(verdicts, total)
        return in_sandbox(Score(reward, correct, {"passed": share}, success=correct, detail=detail), outcome)

    def _run_tests(self, code: str, suite: CodeTests) -> Outcome:
        # An indented response is the rest of the prompt's function.
        is_body = suite.starter and code.lstrip("\r\n").startswith((" ", "\t"))
        sources = [f"{suite.starter}\n{code}"] if is_body else [suite.starter, code]
        text = "\n".join([suite.entry_point or "", suite.setup, *(test.source for test in suite.tests)])
        checks = asdict(suite) | {"names": sorted(set(re.findall(r"[^\W\d]\w*", text)))}
        needs_pytest = any(test.is_collected for test in suite.tests) or "pytest" in checks["names"]
        return self._runner.run("with_pytest" if needs_pytest else "tests", {"sources": sources}, checks)

    def _run_calls(self, code: str, suite: CallTests) -> Outcome:
        inputs = list(map(json.loads, suite.inputs))
        return self._runner.run("calls", {"source": code, "function": suite.function, "inputs": inputs})


def in_sandbox(score: Score, outcome: Outcome) -> Score:
    """Add the sandbox's outcome to a score.

    Exceeding a limit counts as a time-out, and only a sandbox fault leaves it unscored.
    """
    if outcome.fault:
        return not_scored(outcome.fault)
    if exceeded := outcome.exceeded:
        return replace(score, failure=Failure.TIMEOUT, detail=str(exceeded))
    return score


def _code(response: str) -> str:
    block = last_fenced(response, ("python", "py", "python3"))
    return response if block is None else block


def _first_fault(verdicts: Verdicts, total: int) -> str:
    for wanted, words in ((Result.FAILED, "failed"), (Result.VOID, "shows nothing")):
        for number, (result, reason) in enumerate(verdicts, 1):
            if result == wanted:
                return f"test {number} of {total} {words}: {reason}"
    return ""


def _judge_output(printed: str | None, wanted: str) -> tuple[str, str]:
    if printed is None:
        return Result.FAILED, "the program ended with an error, or printed too much"
    found, expected = ([line.split() for line in text.strip().split("\n")] for text in (printed, wanted))
    if not _are_equal(found, expected, words=True):
        return Result.FAILED, f"it printed {_short(printed)}, not {_short(wanted)}"
    return (Result.PASSED if wanted.strip() else Result.VOID), ""


def _judge_result(reply: Any, outputs: str) -> tuple[str, str]:
    accepted = json.loads(outputs)
    if not isinstance(reply, dict) or "result" not in reply:
        return Result.FAILED, str(reply.get("error") if isinstance(reply, dict) else reply)[:300]
    if not any(_are_equal(reply["result"], wanted) for wanted in accepted):
        return Result.FAILED, f"it returned {_short(reply['result'])}, not {_short(accepted[-1])}"
    return (Result.VOID if None in accepted else Result.PASSED), ""


def _are_equal(found: Any, expected: Any, *, words: bool = False) -> bool:
    """Equality, with a tolerance where a decimal is expected. With `words`, the values are printed text."""
    if isinstance(found, list) and isinstance(expected, list):
        pairs = zip(found, expected, strict=False)
        return len(found) == len(expected) and all(_are_equal(*pair, words=words) for pair in pairs)
    if found == expected:
        return True
    if words and _DECIMAL.fullmatch(found) and _DECIMAL.fullmatch(expected):
        if "." not in expected:  # Printed as a float, a whole number still has to be exact.
            return re.sub(r"\.0*$", "", found) == expected
        found, expected = float(found), float(expected)
    if isinstance(expected, float) and isinstance(found, int | float) and abs(found) < 1e308:
        return math.isclose(found, expected, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return False


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
