"""Reads the per-problem results that a report uses. They can be large, so only some are read, and each only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from components.errors import RunError
from components.statistics.sampling import scored_samples
from components.statistics.support import Verdicts
from orchestrator.reports.comparison import Comparison
from orchestrator.reports.runs import Run

MAX_SEEDS = 5
LONGEST_RESPONSE = 4_000
"""The limit in characters. A longer response keeps its start and its end."""

Problems = list[dict[str, Any]]


@dataclass(frozen=True)
class Evaluated:
    run: Run
    final: Problems
    """The last evaluation, on the split that is compared."""
    before_and_after: tuple[Verdicts, Verdicts] | None
    """The correctness of each validation sample at step 0 and at the last evaluation."""


Evaluations = dict[str, list[Evaluated]]
"""The evaluated runs of each series of the comparison, by the name of the series."""


def read_evaluations(comparison: Comparison) -> tuple[Evaluations, list[str]]:
    """Returns the results of the first seeds of each series, and a warning for each run that is unreadable."""
    evaluations: Evaluations = {}
    unreadable = []
    for name, runs in comparison.series:
        evaluations[name] = []
        for run in runs[:MAX_SEEDS]:
            try:
                evaluations[name].append(_read(run, run.split(comparison.metric)))
            except RunError as error:
                reason = str(error).replace(str(run.folder.path), run.name)
                unreadable.append(f"The answers of {run.name} are left out: {reason}")
    return evaluations, unreadable


def _read(run: Run, split: str) -> Evaluated:
    steps = run.eval_steps(split)
    final = run.problems(split, steps[-1]) if steps else []
    validated = run.eval_steps("validation")
    pair = None
    if len(validated) > 1 and validated[0] == 0:
        after = final if split == "validation" else run.problems("validation", validated[-1])
        pair = _verdicts(run.problems("validation", 0)), _verdicts(after)
    for problem in final:
        for index, sample in enumerate(problem["samples"]):
            sample["response"] = "" if index else _clipped(sample.get("response") or "")
    return Evaluated(run, final, pair)


def _verdicts(problems: Sequence[dict[str, Any]]) -> Verdicts:
    return {problem["task_id"]: [bool(sample["correct"]) for sample in scored_samples(problem)] for problem in problems}


def _clipped(text: str) -> str:
    half, cut = LONGEST_RESPONSE // 2, len(text) - LONGEST_RESPONSE
    return text if cut <= 0 else f"{text[:half]}\n[… {cut:,} characters left out …]\n{text[-half:]}"
