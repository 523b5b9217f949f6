"""A user's own function or callable object as a reward."""

import functools
import weakref
from bdb import BdbQuit
from collections.abc import Callable, Sequence
from typing import Any

from components.data.names import plain_name
from components.errors import ConfigError
from components.rewards.base import Reward
from components.rewards.functions.calling import UserFunctionReward, name_of, parameters_of
from components.rewards.functions.trl_verl import as_foreign
from components.rewards.scoring.failures import describe_exception, raise_if_fatal
from components.types import Episode, Score, Task

STANDARD_ARGUMENTS = ("prompt", "response", "answer", "task", "episode")
_USAGE = f"Name its arguments among {', '.join(STANDARD_ARGUMENTS)} and the data's columns."

_MADE: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""What each configured factory has returned. A job asks for its reward several times, and a factory may be slow."""


def as_reward(scorer: object) -> Reward:
    """A `Reward` as it is; a function or callable object, wrapped. The result is `Stateful` only if `scorer` is.

    A function that takes no response is a factory, like TRL's `get_soft_overlong_punishment`: its result is the reward.
    """
    if isinstance(scorer, Reward):
        return scorer
    if isinstance(scorer, type):
        raise ConfigError(f"The reward {scorer.__name__} is a class. Pass an instance of it, or name it by _target_.")
    if not callable(scorer):
        raise ConfigError(
            f"A {type(scorer).__name__} cannot be a reward. "
            "Name a function, a class with __call__, or a subclass of Reward by _target_."
        )
    if foreign := as_foreign(scorer):
        return foreign
    parameters = parameters_of(scorer)
    if parameters.keys() & {"response", "episode"} or any(
        each.kind is each.VAR_KEYWORD for each in parameters.values()
    ):
        return FunctionReward(scorer)
    if not isinstance(scorer, functools.partial):
        return as_reward(_made_by(scorer))
    if scorer not in _MADE:
        _MADE[scorer] = _made_by(scorer)
    return as_reward(_MADE[scorer])


def _made_by(factory: Callable[..., Any]) -> object:
    parameters, name = parameters_of(factory), name_of(factory)
    blind = (
        f"The reward {name}({', '.join(parameters)}) would never see the response: "
        f"it needs an argument called response or episode. {_USAGE}"
    )
    named = (each for each in parameters.values() if each.kind is not each.VAR_POSITIONAL)
    if unset := [each.name for each in named if each.default is each.empty]:
        raise ConfigError(f"{blind} If it makes a reward function, give {' and '.join(unset)} a value beside _target_.")
    try:
        made = factory()
    except Exception as error:
        if isinstance(error, BdbQuit):
            raise_if_fatal(error)
        raise ConfigError(f"{blind} Called to make a reward function, it raised {describe_exception(error)}") from error
    if not (callable(made) or isinstance(made, Reward)):
        raise ConfigError(blind)
    return made


class FunctionReward(UserFunctionReward):
    """Calls `function` once per episode, with the arguments that it names."""

    scores_steps = True  # It may.

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        parameters = parameters_of(function).values()
        if unnamed := [
            each.name for each in parameters if each.kind is each.POSITIONAL_ONLY and each.default is each.empty
        ]:
            raise ConfigError(f"The reward {self.name} takes {', '.join(unnamed)} by position only. {_USAGE}")

    def summary_line(self) -> str:
        return f"your own {self.name}"

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        results = self._call_each([self._offered(episode) for episode in episodes])
        return [self._as_score(result, "reward") for result in results]

    def check(self, tasks: Sequence[Task]) -> None:
        if set(self._required) - set(STANDARD_ARGUMENTS):
            self._refuse_lacking(tasks, lambda task: [*STANDARD_ARGUMENTS, *_columns(task)])

    def _offered(self, episode: Episode) -> dict[str, Any]:
        task = episode.task
        named = {name: value for name, value in _columns(task).items() if name in self._names}
        standard = (task.prompt, episode.response, task.answer, task, episode)
        return {**named, **task.columns, **dict(zip(STANDARD_ARGUMENTS, standard, strict=True))}


def _columns(task: Task) -> dict[str, Any]:
    """Return the row's columns, including those with a role, also under names that an argument can have."""
    columns = {**(task.row.values if task.row else {}), **task.columns}
    return {**{plain_name(name): value for name, value in columns.items()}, **columns}
