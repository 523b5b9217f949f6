"""The responses that a row holds, as offline training reads them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from components.data.cells import UnfitRow, column
from components.types import Task

_LABELS = dict.fromkeys(("true", "yes", "good"), 1.0) | dict.fromkeys(("false", "no", "bad"), 0.0)


def pair_of(task: Task) -> tuple[str, str]:
    if not isinstance(task.columns.get("chosen"), str) or not isinstance(task.columns.get("rejected"), str):
        raise UnfitRow("it has no `chosen` and `rejected`")
    return task.columns["chosen"], task.columns["rejected"]


def labelled_responses(task: Task) -> list[tuple[str, float]]:
    """Its one response with its label or score, or its pair as 1 and 0."""
    if "chosen" in task.columns:
        return list(zip(pair_of(task), (1.0, 0.0), strict=True))
    response = task.solution or column(task, "response")
    label = column(task, "label", "reward", "score", "is_correct", "correct")
    if not isinstance(response, str):
        raise UnfitRow("it has no `completion`")
    if label is None:
        raise UnfitRow("it has no `label`")
    return [(response, _as_number(label))]


def advantages_over_values(tasks: Sequence[Task]) -> dict[str, list[float]]:
    """By task, each response's reward less the value of its prompt.

    That is the row's `value`, or else the mean reward of the prompt's responses if it has several, or else of all.
    """
    rewards = {task.id: [reward for _, reward in labelled_responses(task)] for task in tasks}
    by_prompt: dict[object, list[float]] = defaultdict(list)
    for task in tasks:
        by_prompt[task.prompt_text, task.images] += rewards[task.id]
    overall, found = fmean(reward for own in rewards.values() for reward in own), {}
    for task in tasks:
        stated, own = column(task, "value"), by_prompt[task.prompt_text, task.images]
        value = _as_number(stated) if stated is not None else fmean(own) if len(own) > 1 else overall
        found[task.id] = [reward - value for reward in rewards[task.id]]
    return found


def _as_number(value: object) -> float:
    try:
        if math.isfinite(number := float(_LABELS.get(str(value).strip().lower(), str(value)))):
            return number
    except ValueError:
        pass
    raise UnfitRow(f"{value!r} is neither a number nor true or false")
