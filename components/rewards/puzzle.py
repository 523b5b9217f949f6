"""Puzzles of reasoning-gym, scored by its verifiers in the sandbox."""

import base64
import pickle
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from components.data.cells import UnfitRow, column, structured
from components.rewards.answers.blocks import tagged
from components.rewards.code import in_sandbox
from components.rewards.rows import RowChecked, said
from components.sandbox.process import SandboxProcess
from components.sandbox.runner import Outcome, Runner, recorded
from components.sandbox.spec import Sandbox
from components.types import Episode, Score, Task
from components.utils.optional import require

_ASKING = threading.Lock()
"""The sandbox answers one question at a time, and an environment's episodes ask from threads of their own."""


class PuzzleReward(RowChecked[dict[str, Any]]):
    """1 where the puzzle's verifier gives 1 to the one <answer> block, or else to the whole response.

    With partial_credit, the verifier's score as it is.
    """

    verifies = True
    uses_rank_resources = True
    name = "puzzle"
    advice = "Use data=puzzles, or rows with reasoning-gym's `question`, `answer` and `metadata`."

    def __init__(self, partial_credit: bool = False, sandbox: Sandbox = Sandbox(memory_mb=2048)) -> None:  # noqa: B008
        require("reasoning_gym", "reasoning-gym", "reward=puzzle")
        self.partial_credit = partial_credit
        self._runner = Runner(sandbox)
        self._process: SandboxProcess | None = None
        """The sandbox is kept, since the library takes seconds to import.

        Each answer gets a process of its own in it.
        """

    def check(self, tasks: Sequence[Task]) -> None:
        self._runner.require()
        super().check(tasks)

    def expected(self, task: Task) -> dict[str, Any]:
        metadata = structured(column(task, "metadata"), "the metadata")
        if not isinstance(metadata, dict) or not metadata.get("source_dataset"):
            raise UnfitRow("its `metadata` names no `source_dataset`")
        entry = {"question": column(task, "question") or task.prompt_text, "answer": task.answer, "metadata": metadata}
        return {
            "puzzle": metadata["source_dataset"],
            "options": structured(column(task, "puzzle_options"), "puzzle_options") or {},
            "entry": base64.b64encode(pickle.dumps(entry)).decode(),
        }

    def reference(self, task: Task) -> str | None:
        return task.answer and f"<answer>{task.answer}</answer>"

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return [self._grade(said(episode), self.expected(episode.task)) for episode in episodes]

    def close(self) -> None:
        self._runner.close()
        self._process = None

    def _grade(self, response: str, puzzle: dict[str, Any]) -> Score:
        answers = {answer.strip() for answer in tagged(response, "answer") or [response]}
        if len(answers) > 1 or not (answer := answers.pop()):
            return Score(0.0, False, {"credit": 0.0})
        outcome = self._ask(puzzle | {"answer": answer})
        if not outcome.replies and not outcome.fault:
            outcome = replace(outcome, fault=f"the verifier of {puzzle['puzzle']} did not start: {outcome.exceeded}")
        credit = float(outcome.replies[1]) if len(outcome.replies) > 1 else 0.0
        correct = credit == 1
        reward = credit if self.partial_credit else float(correct)
        return in_sandbox(Score(reward, correct, {"credit": credit}, answer, success=correct), outcome)

    def _ask(self, message: dict[str, Any]) -> Outcome:
        with _ASKING:
            with recorded() as outcome:
                self._process = self._process or self._runner.start("puzzle")
                outcome.replies.extend(self._process.ask(message))
            if outcome.exceeded or outcome.fault:
                self.close()
        return outcome
