"""How the KL term's weight changes over a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from components.utils.bounds import Positive, PositiveInt


class KlControl(ABC):
    """A controller of the KL coefficient."""

    factor = 1.0
    """The current multiplier of `algo.beta`."""

    @abstractmethod
    def observe(self, kl: float, episodes: int) -> None:
        """Adapt to a step's `policy/kl`."""


class Fixed(KlControl):
    """beta stays as it is."""

    def observe(self, kl: float, episodes: int) -> None:
        pass


@dataclass
class Adaptive(KlControl):
    """After each step, beta is multiplied by 1 + clip(KL / target - 1, -0.2, 0.2) × episodes / horizon.

    From Ziegler et al. 2019. The KL is per token. A step counts as one horizon at most, so beta stays positive.
    """

    target: Positive = 0.1
    horizon: PositiveInt = 10_000

    def observe(self, kl: float, episodes: int) -> None:
        self.factor *= 1 + min(max(kl / self.target - 1, -0.2), 0.2) * min(episodes / self.horizon, 1)

    def state_dict(self) -> dict[str, Any]:
        return {"factor": self.factor}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.factor = state["factor"]
