"""Turning a scorer's own faults into "not scored", and bad rows into one error."""

import math
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from components.data.refused import RefusedRows
from components.errors import BatonError, RunError
from components.rewards.base import Reward
from components.rewards.scoring.decimal_commas import with_either_mark
from components.types import Episode, Failure, Score, Task

_ROWS_SHOWN = 5
_FRAMES_SHOWN = 12
LARGEST_REWARD = 1e15
"""The largest reward that is accepted. Advantages and gradients are squared in float32, which ends at 3e38."""
_MOST_REMEMBERED = 64

_remembered: list[dict[str, BaseException]] = []


@contextmanager
def remembering_exceptions() -> Iterator[dict[str, BaseException]]:
    """Yields the latest exceptions that were turned into text, by that text's first words, to name as a cause."""
    exceptions: dict[str, BaseException] = {}
    _remembered.append(exceptions)
    try:
        yield exceptions
    finally:
        _remembered.pop().clear()


def not_scored(detail: str) -> Score:
    return Score(None, failure=Failure.ERROR, detail=detail)


def describe_exception(error: BaseException) -> str:
    """The exception, the line of the reward that it came through, and where it was raised if that is elsewhere.

    The traceback follows on further lines.
    """
    # The first frame is the one that caught it.
    frames = traceback.extract_tb(error.__traceback__)[1:]
    places = [f"{frame.filename}, line {frame.lineno}" for frame in frames]
    where = ", raised in ".join(dict.fromkeys(places[:1] + places[-1:]))
    summary = f"{type(error).__name__}: {error}"
    for exceptions in _remembered:
        exceptions[summary.partition("\n")[0]] = error
        for old in list(exceptions)[1:-_MOST_REMEMBERED]:  # Each keeps its episodes alive.
            exceptions.pop(old, None)
    if not frames:
        return summary
    lines = "".join(traceback.format_list(frames[-_FRAMES_SHOWN:]))
    return f"{summary} ({where})\nTraceback (most recent call last):\n{lines}{summary}"


def raise_if_fatal(error: Exception) -> None:
    """Raise if this exception from a reward has to end the run, instead of counting as a scoring failure."""
    if isinstance(error, BatonError):
        raise error
    if isinstance(error, BdbQuit) or (isinstance(error, ExceptionGroup) and error.subgroup(BdbQuit)):
        raise RunError("The debugger was quit in a reward, which ends the run.") from error


def checked(score: Score, source: str) -> Score:
    """The score in plain Python numbers, or "not scored" where one of them is not finite or too large to train on."""
    for name, value in [("reward", 0.0 if score.reward is None else score.reward), *score.parts.items()]:
        if not hasattr(value, "__float__") or getattr(value, "shape", ()) != ():
            return not_scored(f"{source} gave a {type(value).__name__} as {name}, where a number is needed")
        size = abs(value if isinstance(value, int) else float(value))  # An int may be too large for a float.
        if LARGEST_REWARD < size < math.inf and (name == "reward" or size > sys.float_info.max):
            return not_scored(f"{source} gave more than {LARGEST_REWARD:g} as {name}, which overflows. Scale it down")
        if not math.isfinite(size):
            return not_scored(f"{source} gave {value} as {name}, where a finite number is needed")
    return replace(
        score,
        reward=None if score.reward is None else float(score.reward),
        correct=None if score.correct is None else bool(score.correct),
        parts={name: float(value) for name, value in score.parts.items()},
    )


def score_safely(reward: Reward, episodes: Sequence[Episode]) -> list[Score]:
    """Return one finite or missing score per episode. Only fatal errors, `SystemExit` and the like are raised."""
    name = type(reward).__name__
    try:
        scores = with_either_mark(reward, episodes, reward.score(episodes))
    except Exception as error:
        raise_if_fatal(error)
        return [not_scored(describe_exception(error))] * len(episodes)
    if len(scores) != len(episodes) or not all(isinstance(score, Score) for score in scores):
        return [not_scored(f"{name}.score must return a list with one Score per episode")] * len(episodes)
    return [checked(score, name) for score in scores]


def refuse_tasks(faults: Sequence[tuple[Task, str]], problem: str, fix: str) -> None:
    """Raise one `DataError` that names the first few faulty rows, if there are any."""
    if not faults:
        return
    lines = [f"  {task.origin or f'task {task.id}'}: {fault}" for task, fault in faults[:_ROWS_SHOWN]]
    if len(faults) > _ROWS_SHOWN:
        lines.append(f"  and {len(faults) - _ROWS_SHOWN:,} more")
    count = "1 row" if len(faults) == 1 else f"{len(faults):,} rows"
    raise RefusedRows("\n".join([f"{problem} in {count}:", *lines, fix]), faults)
