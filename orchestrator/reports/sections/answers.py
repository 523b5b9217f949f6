"""Each run's answer to the same problem, side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from components.statistics.sampling import counts
from orchestrator.reports.evaluations import Evaluations
from orchestrator.reports.sections.base import Answer, Block, SideBySide
from orchestrator.reports.settings import as_text
from orchestrator.reports.tables import Cell, Table

MAX_PROBLEMS = 12


def side_by_side(evaluations: Evaluations) -> list[SideBySide]:
    """Returns the problems to show: among those that most runs share, the ones on which they disagree most."""
    answers: dict[str, list[Answer]] = defaultdict(list)
    problems: dict[str, dict[str, Any]] = {}
    for name, held in evaluations.items():
        for evaluated in held:
            for problem in evaluated.final:
                if problem["samples"]:
                    first, (scored, correct) = problem["samples"][0], counts(problem)
                    seed = f"seed {evaluated.run.seed}"
                    answer = Answer(name, seed, first["response"], first.get("correct"), correct, scored)
                    answers[problem["task_id"]].append(answer)
                    problems[problem["task_id"]] = problem

    def interest(task: str) -> tuple[int, bool, float, float]:
        rates = [answer.correct / answer.scored for answer in answers[task] if answer.scored] or [0.0]
        return -len(answers[task]), "images" not in problems[task], -float(np.std(rates)), float(np.mean(rates))

    return [
        SideBySide(
            as_text(problems[task].get("prompt", "")),
            problems[task].get("answer"),
            answers[task],
            images_of(problems[task]),
        )
        for task in sorted(answers, key=interest)[:MAX_PROBLEMS]
    ]


def images_of(problem: dict[str, Any]) -> list[str]:
    return [image for image in problem.get("images", ()) if str(image).startswith("data:image/")]


def blocks(problems: Sequence[SideBySide]) -> Iterator[Block]:
    if problems:
        chosen = "on which the runs disagree most" if len(problems[0].answers) > 1 else "that the run found hardest"
        yield f"The problems {chosen}, with the first sample of the last evaluation. All samples are in evals/."
        yield from problems


def answer_table(problems: Sequence[SideBySide]) -> Table:
    rows: list[list[Cell]] = [
        [problem.prompt, problem.reference, answer.variant, answer.run, answer.response, answer.correct, answer.scored]
        for problem in problems
        for answer in problem.answers
    ]
    return Table("answers", "", ["prompt", "reference", "variant", "run", "response", "correct", "scored"], rows)
