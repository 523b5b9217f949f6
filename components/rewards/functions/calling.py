"""The base class of rewards that call a user's function: its arguments, state, errors and return values."""

import functools
import inspect
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from components.errors import ConfigError, did_you_mean
from components.rewards.base import Reward
from components.rewards.scoring.failures import checked, describe_exception, not_scored, raise_if_fatal, refuse_tasks
from components.types import Score, Stateful, Task
from components.utils.event_loop import results_of

_LONGEST_NOTE = 10_000
"""The most characters of a note that are kept."""


class UserFunctionReward(Reward):
    """Wraps a function or a callable object, plain or async. It is `Stateful` only if that object is."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, name_of(function)
        parameters = parameters_of(function).values()
        self._bound = set(function.keywords if isinstance(function, functools.partial) else ())
        self._takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
        self._names = {each.name for each in named} - self._bound
        self._required = [each.name for each in named if each.default is each.empty]
        if isinstance(function, Stateful):
            self.state_dict, self.load_state_dict = function.state_dict, function.load_state_dict

    def close(self) -> None:
        if callable(close := getattr(self.function, "close", None)) and inspect.isawaitable(closing := close()):
            results_of([closing])

    def _call_each(self, calls: Sequence[Mapping[str, Any]]) -> list[Any]:
        """For each set of offered arguments, the function's result or its exception. Async calls run side by side."""
        results = []
        for offered in calls:
            wanted = offered.keys() - self._bound if self._takes_all else self._names
            try:
                results.append(self.function(**{name: value for name, value in offered.items() if name in wanted}))
            except Exception as error:
                raise_if_fatal(error)
                results.append(error)
        awaited = iter(results_of([result for result in results if inspect.isawaitable(result)], raise_if_fatal))
        return [next(awaited) if inspect.isawaitable(result) else result for result in results]

    def _as_score(self, result: Any, key: str) -> Score:
        """Convert a function's result to a score.

        In a dict, `key` holds the reward, other numbers are parts, and the rest notes.
        """
        if isinstance(result, Exception):
            return not_scored(describe_exception(result))
        if isinstance(result, Mapping):
            if key not in result:
                return not_scored(f"{self.name} returned a dict without a {key!r} entry; it has {list(result)}")
            result = Score(result[key], parts={name: value for name, value in result.items() if name != key})
        score = result if isinstance(result, Score) else Score(result)
        entries = {str(name): value for name, value in score.parts.items() if value is not None}
        parts = {name: value for name, value in entries.items() if is_number(value)}
        notes = {name: as_note(value) for name, value in {**score.notes, **entries}.items() if name not in parts}
        return checked(replace(score, parts=parts, notes=notes), self.name)

    def _refuse_lacking(self, tasks: Sequence[Task], offered: Callable[[Task], Collection[str]]) -> None:
        """Refuse the tasks for which an argument without a default is not among those `offered`."""
        for name in self._required:
            if lacking := [task for task in tasks if name not in offered(task)]:
                refuse_tasks(
                    [(task, f"no column {name!r}") for task in lacking],
                    f"The reward {self.name} lacks its argument {name!r}",
                    f"{did_you_mean(name, offered(lacking[0]))} "
                    "Otherwise add the column, or give the argument a default.",
                )


def name_of(function: Callable[..., Any]) -> str:
    inner = function.func if isinstance(function, functools.partial) else function
    return getattr(inner, "__name__", type(inner).__name__)


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The arguments of the reward {name_of(function)} do not fit: {error}.") from error


def is_number(value: Any) -> bool:
    """Whether the value is a number, which includes a bool and a scalar of NumPy or PyTorch."""
    return hasattr(value, "__float__") and getattr(value, "shape", ()) == () and not isinstance(value, str)


def as_note(value: Any) -> str:
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError):  # Keys that are not text, or a list that holds itself.
        text = repr(value)
    return str(text[:_LONGEST_NOTE])
