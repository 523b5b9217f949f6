"""Lets a config refer to a Python object that was passed to `baton.train`, such as a reward function in a notebook.

The config holds only the object's place, its name and a hash of its code. The object stays in the calling process,
which is rank 0. The other ranks never use it, and get a placeholder so that they can check the same config.
"""

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from components.data.base import DataSource
from components.envs.base import Env
from components.errors import ConfigError, RunError
from components.rewards.base import Reward
from components.types import Episode, Task
from orchestrator.config.build import construct

DESCRIPTIVE_KEYS = ("*.live.name", "*.live.code")
"""These are no settings. A resume compares the code separately, since `new_code` may let a change through."""

_objects: dict[str, object] = {}
_uses_placeholders = False


class LiveObject:
    """The `_target_` that stands for a live object. Building it returns that object, and no instance of this class."""

    def __new__(cls, live: dict[str, str], **arguments: Any) -> Any:
        slot = live["slot"]
        if _uses_placeholders:
            return _agent_on_rank_zero if slot == "env.agent" else _placeholder(slot.partition(".")[0])
        if slot not in _objects:
            raise ConfigError(
                f"{slot} is the Python object {live['name']}, which only the program that began this run has. To go "
                "on, call baton.train (or baton.evaluate) again with the same objects and the same run_dir."
            )
        found = _objects[slot]
        if not arguments:
            return found
        if inspect.isroutine(found) or isinstance(found, functools.partial):
            return construct(found, arguments, slot)
        keys = ", ".join(f"{slot}.{name}" for name in arguments)
        raise ConfigError(f"{keys} cannot be set: {slot} is your {live['name']} object. Set it on that object instead.")


@contextmanager
def providing(objects: Mapping[str, object]) -> Iterator[None]:
    """Inside the block, configs can refer to these objects by their dotted keys."""
    _objects.update(objects)
    try:
        yield
    finally:
        _objects.clear()


@contextmanager
def placeholders() -> Iterator[None]:
    """For a rank above 0: inside the block, each live object is built as a placeholder."""
    global _uses_placeholders
    _uses_placeholders = True
    try:
        yield
    finally:
        _uses_placeholders = False


def _agent_on_rank_zero(task: Task, base_url: str, api_key: str) -> NoReturn:
    raise RunError("An agent runs on rank 0 alone.")


def _placeholder(section: str) -> object:
    if section == "callbacks":
        from lightning.pytorch import Callback

        return Callback()
    if section == "logger":
        from lightning.pytorch.loggers.logger import DummyLogger

        return DummyLogger()
    return {"reward": _RewardOnRankZero, "env": _EnvOnRankZero, "data": _DataOnRankZero}[section]()


def _refuse_use() -> NoReturn:
    raise RunError("An object that was passed from Python exists only on rank 0, and another rank tried to use it.")


class _RewardOnRankZero(Reward):
    scores_steps = True  # Rank 0 has checked the real reward, so this one must not be refused.
    uses_rank_resources = False

    def score(self, episodes: Sequence[Episode]) -> NoReturn:
        _refuse_use()


class _EnvOnRankZero(Env):
    def reset(self, task: Task, seed: int) -> NoReturn:
        _refuse_use()

    def step(self, action: str) -> NoReturn:
        _refuse_use()


class _DataOnRankZero(DataSource):
    def load(self) -> NoReturn:
        _refuse_use()
