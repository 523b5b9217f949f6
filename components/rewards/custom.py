"""A user's own function or callable object as a reward."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from components.data.names import plain_name
from components.errors import ConfigError, did_you_mean
from components.rewards.base import Reward
from components.rewards.failures import checked, describe_exception, not_scored, refuse_tasks
from components.rewards.foreign import as_foreign
from components.types import Episode, Score, Stateful, Task

STANDARD_ARGUMENTS = ("prompt", "response", "answer", "task", "episode")


def as_reward(scorer: object) -> Reward:
    """A `Reward` as it is; a function or callable object, wrapped. The result is `Stateful` only if `scorer` is."""
    if isinstance(scorer, Reward):
        return scorer
    if isinstance(scorer, type):
        raise ConfigError(f"The reward {scorer.__name__} is a class. Pass an instance of it, or name it by _target_.")
    if not callable(scorer):
        raise ConfigError(
            f"A {type(scorer).__name__} cannot be a reward. "
            "Name a function, a class with __call__, or a subclass of Reward by _target_."
        )
    if isinstance(scorer, Stateful):
        return StatefulFunctionReward(scorer)
    return as_foreign(scorer) or FunctionReward(scorer)


class FunctionReward(Reward):
    """Calls `function` once per episode, with the arguments that it names."""

    scores_steps = True  # It may.

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        bound = function.keywords if isinstance(function, functools.partial) else {}
        inner = function.func if isinstance(function, functools.partial) else function
        self.name = getattr(inner, "__name__", type(inner).__name__)
        if inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(type(inner).__call__):
            raise ConfigError(f"The reward {self.name} is async. Make it a plain function.")
        usage = f"Name its arguments among {', '.join(STANDARD_ARGUMENTS)} and the data's columns."
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError) as error:
            raise ConfigError(f"The arguments of the reward {self.name} do not fit: {error}. {usage}") from error

        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name not in bound]
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self._names = {p.name for p in named}
        self._bound = set(bound)
        self._columns = [p.name for p in named if p.default is p.empty and p.name not in STANDARD_ARGUMENTS]
        if unnamed := [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY and p.default is p.empty]:
            raise ConfigError(f"The reward {self.name} takes {', '.join(unnamed)} by position only. {usage}")
        if not self._takes_all and not self._names & {"response", "episode"}:
            raise ConfigError(
                f"The reward {self.name}({', '.join(p.name for p in parameters)}) would never see the response: "
                f"it needs an argument called response or episode. {usage}"
            )

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return [self._score_one(episode) for episode in episodes]

    def check(self, tasks: Sequence[Task]) -> None:
        for column in self._columns:
            if lacking := [task for task in tasks if column not in _columns(task)]:
                refuse_tasks(
                    [(task, f"no column {column!r}") for task in lacking],
                    f"The reward {self.name} lacks its argument {column!r}",
                    f"{did_you_mean(column, [*STANDARD_ARGUMENTS, *map(plain_name, lacking[0].columns)])} "
                    "Otherwise add the column, or give the argument a default.",
                )

    def close(self) -> None:
        if callable(close := getattr(self.function, "close", None)):
            close()

    def _score_one(self, episode: Episode) -> Score:
        task = episode.task
        standard = (task.prompt, episode.response, task.answer, task, episode)
        offered = {**_columns(task), **dict(zip(STANDARD_ARGUMENTS, standard, strict=True))}
        wanted = {*self._names, *task.columns, *STANDARD_ARGUMENTS} - self._bound if self._takes_all else self._names
        try:
            result = self.function(**{name: value for name, value in offered.items() if name in wanted})
            return checked(self._as_score(result), self.name)
        except Exception as error:
            return not_scored(describe_exception(error))

    def _as_score(self, result: Any) -> Score:
        if isinstance(result, Score):
            return result
        if not isinstance(result, Mapping):
            return Score(result)
        if "reward" not in result:
            return not_scored(f"{self.name} returned a dict without a 'reward' entry; it has {list(result)}")
        parts = {str(name): value for name, value in result.items() if name != "reward" and value is not None}
        return Score(result["reward"], parts=parts)


def _columns(task: Task) -> dict[str, Any]:
    """Also under names that an argument can have: a spreadsheet's often hold spaces."""
    return {**{plain_name(name): value for name, value in task.columns.items()}, **task.columns}


class StatefulFunctionReward(FunctionReward):
    """A callable object whose state goes into checkpoints."""

    function: Any

    def state_dict(self) -> dict[str, Any]:
        return self.function.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.function.load_state_dict(state)
