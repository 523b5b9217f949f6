"""Any text environment with Gymnasium's interface."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from components.envs.base import Env, Step
from components.envs.choices import chosen_number
from components.errors import ConfigError
from components.types import Task
from components.utils.optional import require
from components.utils.thinking import without_thinking

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat


@dataclass
class GymAdapter(Env):
    """Observations are shown as text. The action is what the reply says or, in a discrete space, its number.

    `success` or `is_success` in a step's info is the verdict.
    """

    id: str | None = None
    make: Callable[..., Any] | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    instructions: str = ""

    def __post_init__(self) -> None:
        if not (self.make or self.id):
            raise ConfigError("env=gymnasium needs env.id=NAME, or env.make._target_=a.function that returns one.")
        if not self.make:
            require("gymnasium", "gymnasium", "env.id")
        self._game: Any = None

    def start(self, text: "PromptFormat") -> None:
        try:
            self._close(self._made())
        except Exception as error:
            raise ConfigError(f"The environment could not be made: {error} Check env.id and env.arguments.") from None

    def reset(self, task: Task, seed: int) -> str:
        self._game = self._made()
        observation, _ = self._game.reset(seed=seed % 2**32)
        return f"{self.instructions}\n{observation}".strip()

    def step(self, action: str) -> Step:
        space, move = getattr(self._game, "action_space", None), without_thinking(action).strip()
        if hasattr(space, "n") and space:
            first, last = int(getattr(space, "start", 0)), int(getattr(space, "start", 0) + space.n - 1)
            if (number := chosen_number(action, last)) is None or not first <= number <= last:
                return Step(f"Reply with a number from {first} to {last}.", valid=False)
            return self._stepped(*self._game.step(number))
        return self._stepped(*self._game.step(move))

    def close(self) -> None:
        self._close(self._game)

    def _made(self) -> Any:
        if self.make:
            return self.make(**self.arguments)
        import gymnasium

        return gymnasium.make(str(self.id), **self.arguments)

    @staticmethod
    def _close(game: Any) -> None:
        if hasattr(game, "close"):
            game.close()

    @staticmethod
    def _stepped(observation: Any, reward: float, ended: bool, truncated: bool, info: Mapping[str, Any]) -> Step:
        verdict = info.get("success", info.get("is_success"))
        return Step(str(observation), reward, bool(ended or truncated), None if verdict is None else bool(verdict))
