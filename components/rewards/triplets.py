"""The solver's reward in Absolute Zero (Zhao et al. 2025), and the running of a model's function in the sandbox."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from components.data.cells import UnfitRow, column, structured
from components.data.generated.triplets import ABDUCTION, DEDUCTION, KINDS
from components.rewards.answers.blocks import last_fenced
from components.rewards.rows import RowChecked, said
from components.rewards.scoring.failures import not_scored
from components.sandbox.runner import Runner
from components.sandbox.spec import Sandbox
from components.types import Episode, Score, Task

WRONG, MALFORMED = -0.5, -1.0
NO_VALUE: Any = object()
_LONGEST_LITERAL = 2000
_CALL = "\nimport ast as _ast, sys as _sys\nprint('\\n' + repr(f(*_ast.literal_eval(_sys.stdin.read()))))\n"

Call = tuple[str, tuple[str, ...]]
"""A program that defines f, and the text of its arguments for each call."""


def literal(text: str | None) -> Any:
    """The value of a Python literal, or `NO_VALUE`. Nothing in it is executed."""
    try:
        return ast.literal_eval(text.strip()) if text and len(text) <= _LONGEST_LITERAL else NO_VALUE
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return NO_VALUE


def as_tuple(arguments: str) -> str:
    return f"({arguments.strip().rstrip(',')},)"


def results_of(runner: Runner, calls: Sequence[Call]) -> list[list[str | None] | None]:
    """For each call the `repr` of each result, or None where f failed. The whole is None if the sandbox did."""

    def run(call: Call) -> list[str | None] | None:
        outcome = runner.run("script", {"source": call[0] + _CALL, "inputs": list(map(as_tuple, call[1]))})
        results = [printed and printed.rstrip("\n").rpartition("\n")[2] for printed in outcome.replies]
        return None if outcome.fault else results + [None] * (len(call[1]) - len(results))

    return runner.map(run, calls) if calls else []


@dataclass(frozen=True)
class Triplet:
    kind: str
    program: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, task: Task) -> "Triplet":
        program = column(task, "program")
        inputs, outputs = (structured(column(task, name), f"its {name}") for name in ("inputs", "outputs"))
        if task.category not in KINDS or not isinstance(program, str):
            raise UnfitRow("it has no program, or its category is not deduction, abduction or induction")
        if not (isinstance(inputs, list) and isinstance(outputs, list) and len(inputs) == len(outputs) > 0):
            raise UnfitRow("its inputs and outputs are not two lists of one length")
        if any(literal(str(output)) is NO_VALUE for output in outputs):
            raise UnfitRow("one of its outputs is not a Python literal")
        return cls(task.category, program, tuple(map(str, inputs)), tuple(map(str, outputs)))


class TripletReward(RowChecked[Triplet]):
    """1 for the right output, for any input that gives the output, or for a function that passes the hidden examples.

    A wrong answer earns -0.5, and a response without its fenced block -1. Inputs and outputs are Python literals.
    """

    name = "absolute_zero"
    advice = "Give each row a category, a `program` that defines f, and the lists `inputs` and `outputs` as text."
    verifies = True
    uses_rank_resources = True

    def __init__(self, sandbox: Sandbox = Sandbox()) -> None:  # noqa: B008
        self._runner = Runner(sandbox)

    def expected(self, task: Task) -> Triplet:
        return Triplet.of(task)

    def check(self, tasks: Sequence[Task]) -> None:
        super().check(tasks)
        self._runner.require()

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        scores: dict[int, Score] = {}
        runs: dict[int, tuple[Call, Sequence[str]]] = {}
        for place, episode in enumerate(episodes):
            found = _graded_or_run(said(episode), self.expected(episode.task))
            if isinstance(found, Score):
                scores[place] = found
            else:
                runs[place] = found
        calls = [call for call, _ in runs.values()]
        for (place, (_, wanted)), results in zip(runs.items(), results_of(self._runner, calls), strict=True):
            scores[place] = not_scored("the sandbox did not start") if results is None else _compared(results, wanted)
        return [scores[place] for place in range(len(episodes))]

    def close(self) -> None:
        self._runner.close()


def _graded_or_run(response: str, triplet: Triplet) -> Score | tuple[Call, Sequence[str]]:
    if triplet.kind == DEDUCTION:
        output = last_fenced(response, ("output",))
        return Score(MALFORMED, False) if literal(output) is NO_VALUE else _compared([output], triplet.outputs[:1])
    if triplet.kind == ABDUCTION:
        arguments = last_fenced(response, ("input",)) or ""
        is_literal = literal(as_tuple(arguments)) is not NO_VALUE
        return ((triplet.program, (arguments,)), triplet.outputs[:1]) if is_literal else Score(MALFORMED, False)
    program, shown = last_fenced(response, ("python", "py")), len(triplet.inputs) // 2
    return ((program, triplet.inputs[shown:]), triplet.outputs[shown:]) if program else Score(MALFORMED, False)


def _compared(found: Sequence[str | None], wanted: Sequence[str]) -> Score:
    is_right = list(map(literal, found)) == list(map(literal, wanted))
    return Score(1.0 if is_right else WRONG, is_right)
