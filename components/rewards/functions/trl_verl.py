"""Reward functions that were written for TRL or verl, recognised by the names of their arguments.

They get what they would get there: each row as `datasets` gives it, and not as Baton's reader has cleaned it.
"""

from __future__ import annotations

import copy
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from components.data import names
from components.data.names import plain_name
from components.models.run_context import Progress, RunContext
from components.rewards.base import Reward
from components.rewards.functions.calling import UserFunctionReward, as_note, is_number, parameters_of
from components.rewards.functions.decoding import ForeignText
from components.rewards.scoring.failures import not_scored
from components.types import Episode, Group, Score, Task, TokenArray

_ANSWER_NAMES = {name for tier in names.ANSWER for name in tier}
_CATEGORY_NAMES = {name for tier in names.CATEGORY for name in tier}
_OF_TRL = ("prompts", "completions", "completion_ids", "trainer_state", "log_extra", "log_metric")
_WITHHELD_BY_TRL = ("prompt", "completion")
_TEXT_AS_MESSAGE = re.compile(r"string indices must be integers|'str' object has no attribute '(get|items|keys)'")
"""What Python says to `completion[0]["content"]` and the like where the completion is text."""
_OF_VERL = ("data_source", "solution_str", "ground_truth", "extra_info")
_VERLS_RESPONSE_NAMES = ("solution_str", "model_output", "predict_str", "completion", "predict", "prediction")
"""verl's own scorers, such as those of math_verify, geo3k and prime_code, do not agree on one."""


def as_foreign(function: Callable[..., Any]) -> Reward | None:
    arguments = parameters_of(function).keys()
    if arguments & {"completions", "completion_ids"}:
        return TrlReward(function)
    if "solution_strs" in arguments:
        return VerlBatchReward(function)
    is_verls = "ground_truth" in arguments and not arguments & {"response", "episode"}
    if "solution_str" in arguments or (is_verls and arguments & set(_VERLS_RESPONSE_NAMES)):
        return VerlReward(function)
    return None


class _Foreign(UserFunctionReward):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._text, self._progress = ForeignText(), Progress()

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        self._text, self._progress = ForeignText(run_context.text), run_context.progress

    def _scores(self, results: Any, count: int) -> list[Score]:
        """Convert the results of a call that was given `count` responses to scores."""
        if isinstance(results, Exception):
            return [self._as_score(results, "score")] * count
        if not isinstance(results, Iterable) or len(results := list(results)) != count:
            return [
                not_scored(f"{self.name} must return a list with one reward for each of its {count} responses")
            ] * count
        return [self._score_of(result) for result in results]

    def _score_of(self, result: Any) -> Score:
        score = self._as_score(result, "score")
        return replace(score, correct=score.parts["acc"] >= 1) if "acc" in score.parts else score


@dataclass(frozen=True)
class TrainerState:
    """The fields of transformers' `TrainerState` that say how far training has come."""

    global_step: int
    max_steps: int
    epoch: float
    num_train_epochs: int


class _Log:
    """TRL's two hooks, for one call. A metric becomes a part of each score, and a column a note on each."""

    def __init__(self) -> None:
        self._metrics: dict[str, list[float]] = defaultdict(list)
        self._columns: dict[str, list[Any]] = defaultdict(list)

    def metric(self, name: str, value: float) -> None:
        if math.isfinite(value):
            self._metrics[str(name)].append(float(value))

    def extra(self, column: str, values: Iterable[Any]) -> None:
        self._columns[str(column)].extend(values)

    def added_to(self, score: Score, index: int) -> Score:
        metrics = {name: fmean(values) for name, values in self._metrics.items()}
        notes = {name: as_note(values[index]) for name, values in self._columns.items() if index < len(values)}
        return replace(score, parts={**metrics, **score.parts}, notes={**notes, **score.notes})


class TrlReward(_Foreign):
    """`f(completions, prompts, COLUMN, …)` gets a list of each and returns one of numbers, or None for "not scored"."""

    _expects_chats = False

    def check(self, tasks: Sequence[Task]) -> None:
        # A column that only some rows fill is None in the others.
        offered = {*_OF_TRL, *(name for task in _one_of_each_shape(tasks) for name in self._columns(task))}
        self._refuse_lacking(tasks, lambda task: offered)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        if not episodes:
            return []
        as_chats = self._expects_chats or any(isinstance(episode.task.prompt, list) for episode in episodes)
        results, log = self._call(episodes, as_chats=as_chats)
        if not as_chats and self._took_text_for_chats(results, episodes):
            self._expects_chats = True
            results, log = self._call(episodes, as_chats=True)
        return [log.added_to(score, index) for index, score in enumerate(self._scores(results, len(episodes)))]

    def _took_text_for_chats(self, results: Any, episodes: Sequence[Episode]) -> bool:
        """In TRL a text prompt gets no chat template. Here it does, so the function may well expect a chat.

        No other error counts: given chats, a faulty function for text could find nothing in them and return 0.
        """
        if isinstance(results, IndexError):  # An empty response fails at `completion[0]`, one step sooner.
            filled = [
                replace(episode, response=f"{episode.response} ", token_ids=TokenArray.of_integers())
                for episode in episodes
            ]
            results, _ = self._call(filled, as_chats=False)
        return isinstance(results, TypeError | AttributeError) and bool(_TEXT_AS_MESSAGE.match(str(results)))

    def _score_of(self, result: Any) -> Score:
        """Convert one result to a score. As in TRL, NaN means None."""
        return Score(None) if is_number(result) and math.isnan(result) else super()._score_of(result)

    def _call(self, episodes: Sequence[Episode], *, as_chats: bool) -> tuple[Any, _Log]:
        rows = [self._columns(episode.task) for episode in episodes]
        columns = dict.fromkeys([*(name for row in rows for name in row), *self._required])
        progress, log = self._progress, _Log()
        offered: dict[str, Any] = {name: [row.get(name) for row in rows] for name in columns}
        offered |= {
            "prompts": [_prompt(episode.task, as_chats) for episode in episodes],
            "completions": list(map(self._text.messages if as_chats else self._text.reply, episodes)),
            "completion_ids": [episode.token_ids[episode.response_start :] for episode in episodes],
            "trainer_state": TrainerState(
                progress.step,
                progress.steps,
                progress.step / progress.steps_per_epoch,
                math.ceil(progress.steps / progress.steps_per_epoch),
            ),
            "log_extra": log.extra,
            "log_metric": log.metric,
        }
        return self._call_each([offered])[0], log

    def _columns(self, task: Task) -> dict[str, Any]:
        """Return the row's own columns. An argument that names none of them gets what the reader took in that role."""
        row = {name: value for name, value in _row(task).items() if name not in _WITHHELD_BY_TRL}
        by_role = dict.fromkeys(_ANSWER_NAMES, task.answer) | dict.fromkeys(_CATEGORY_NAMES, task.category)
        known = {
            **by_role,
            "solution": task.solution or task.answer,
            **task.columns,
            **{plain_name(name): value for name, value in row.items()},
        }
        return {name: value for name, value in known.items() if name in self._names} | row


class VerlReward(_Foreign):
    """`f(data_source, solution_str, ground_truth, extra_info)` returns a number, or a dict with `score` and `acc`."""

    def check(self, tasks: Sequence[Task]) -> None:
        self._refuse_lacking(tasks, lambda task: (*_OF_VERL, self._response_name))

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        calls = [_for_verl(episode, self._text) for episode in episodes]
        for call in calls:
            call[self._response_name] = call.pop("solution_str")
        results = self._call_each(calls)
        # Some of verl's scorers return the verdict and then more about it.
        return [self._score_of(each[0] if isinstance(each, tuple) and each else each) for each in results]

    @property
    def _response_name(self) -> str:
        return next((name for name in _VERLS_RESPONSE_NAMES if name in self._names), "solution_str")


class VerlBatchReward(_Foreign):
    """The same with lists, as verl's batch manager calls it."""

    def check(self, tasks: Sequence[Task]) -> None:
        self._refuse_lacking(tasks, lambda task: [f"{name}s" for name in _OF_VERL])

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        calls = [_for_verl(episode, self._text) for episode in episodes]
        (results,) = self._call_each([{f"{name}s": [call[name] for call in calls] for name in _OF_VERL}])
        return self._scores(results, len(episodes))


def _row(task: Task) -> dict[str, Any]:
    """Return the task's row.

    A generated task has none, so one is made up with the columns that such functions usually use.
    """
    if task.row:
        return task.row.typed()
    usual = {"answer": task.answer, "ground_truth": task.answer, "solution": task.solution or task.answer}
    return usual | copy.deepcopy(dict(task.columns))


def _one_of_each_shape(tasks: Sequence[Task]) -> Collection[Task]:
    return {(*task.columns, *(task.row.values if task.row else ())): task for task in tasks}.values()


def _prompt(task: Task, as_chat: bool) -> Any:
    """A chat is the row's own, with every field that it has there, unless the model was shown another."""
    if isinstance(task.prompt, str):
        return task.messages if as_chat else task.prompt
    own = _row(task).get("prompt")
    is_shown = isinstance(own, list) and len(own) == len(task.prompt) and not task.instruction
    if is_shown and all(isinstance(message, dict) and "role" in message for message in own or ()):
        return own
    return copy.deepcopy(task.prompt)


def _for_verl(episode: Episode, text: ForeignText) -> dict[str, Any]:
    task, row = episode.task, _row(episode.task)
    settings, extra_info = row.get("reward_model"), row.get("extra_info")
    if not (isinstance(settings, dict) and "ground_truth" in settings):
        settings = {"ground_truth": row.get("ground_truth", task.answer_value or task.answer)}
    if isinstance(extra_info, dict | None):
        # verl counts the prompt, each reply and each observation as a turn.
        turns = 2 * max(1, len(episode.exchanges))
        extra_info = (extra_info or {}) | {"num_turns": turns, "rollout_reward_scores": {}}
    return {
        "data_source": row.get("data_source", task.category),
        "solution_str": text.whole(episode),
        "ground_truth": settings["ground_truth"],
        "extra_info": extra_info,
    }
