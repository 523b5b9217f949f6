"""The base class of rewards that are built from other rewards."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from components.rewards.base import Reward, is_built_in
from components.rewards.functions.calling import UserFunctionReward
from components.rewards.functions.custom import as_reward
from components.types import Group, Stateful, Task

if TYPE_CHECKING:
    from components.models.run_context import RunContext


class Composite(Reward):
    """Checks, measures, saves and closes its parts. A part that is None is left out."""

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self.parts = {name: as_reward(part) for name, part in parts.items() if part is not None}
        self.scores_steps = any(part.scores_steps for part in self.parts.values())
        self.reads_policy = any(part.reads_policy for part in self.parts.values())
        self.min_samples = max((part.min_samples for part in self.parts.values()), default=1)
        # `Stateful` is recognised by these two attributes, which it must not have without a part that has state.
        if self._stateful_parts() and not isinstance(self, Stateful):
            self.state_dict = self._state_dict
            self.load_state_dict = self._load_state_dict

    @property
    def uses_rank_resources(self) -> bool:  # type: ignore[override]
        return can_run_on_any_rank(self) and any(part.uses_rank_resources for part in self.parts.values())

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        for part in self.parts.values():
            part.measure(groups, run_context)

    def check(self, tasks: Sequence[Task]) -> None:
        for part in self.parts.values():
            part.check(tasks)

    def reference(self, task: Task) -> str | None:
        return next(iter(self.parts.values())).reference(task)

    def verifying_parts(self, tasks: Sequence[Task]) -> Iterator[tuple[Reward, Sequence[Task]]]:
        for part in self.parts.values():
            yield from part.verifying_parts(tasks)

    def close(self) -> None:
        with ExitStack() as stack:
            for part in self.parts.values():
                stack.callback(part.close)

    def _stateful_parts(self) -> dict[str, Stateful]:
        return {name: part for name, part in self.parts.items() if isinstance(part, Stateful)}

    def _state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful_parts().items()}

    def _load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])


def can_run_on_any_rank(reward: Reward) -> bool:
    """Whether the reward and all its parts are built in, keep no state and need no `measure`."""
    if not is_built_in(type(reward)) or isinstance(reward, UserFunctionReward | Stateful) or reward.reads_policy:
        return False
    return not isinstance(reward, Composite) or all(map(can_run_on_any_rank, reward.parts.values()))
