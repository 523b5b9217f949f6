"""AEnt (Shen 2025), an entropy bonus over the likelier tokens, whose weight adapts to keep the entropy in a band."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge, Lt

from components.errors import ConfigError
from components.losses.base import Loss, Term, TokenStats
from components.types.needs import Key
from components.utils.bounds import Count, NonNegative
from components.utils.vocabulary import Entropy


@dataclass
class AEnt(Loss):
    """L = -λ H', where H' is the entropy without the least likely fraction `dropped` of the vocabulary.

    λ starts at `weight`. After each step beyond the warm-up, it moves by `rate` times the distance of H' from `band`,
    and stays within `limits`.
    """

    dropped: Annotated[float, Ge(0), Lt(1)] = 0.4
    weight: NonNegative = 2e-4
    band: tuple[NonNegative, NonNegative] = (0.05, 0.23)
    limits: tuple[NonNegative, NonNegative] = (1e-5, 3e-3)
    rate: NonNegative = 1e-3
    warmup: Count = 29

    def __post_init__(self) -> None:
        if self.band[0] > self.band[1] or self.limits[0] > self.limits[1]:
            raise ConfigError("aent's band and limits are each [lowest, highest]. Swap the two numbers.")
        self._weight, self._steps = self.weight, 0

    @property
    def needs(self) -> Collection[Key]:
        return (Entropy(gradient=True, dropped=self.dropped),)

    def __call__(self, tokens: TokenStats) -> Term:
        entropy = tokens[Entropy(gradient=True, dropped=self.dropped)]
        return Term(-self._weight * entropy, {"aent/entropy": entropy, "aent/weight": 0 * entropy + self._weight})

    def observe(self, metrics: Mapping[str, float]) -> None:
        self._steps += 1
        if self._steps > self.warmup:
            entropy, (low, high), (least, most) = metrics["aent/entropy"], self.band, self.limits
            moved = self._weight + self.rate * (max(low - entropy, 0) - max(entropy - high, 0))
            self._weight = min(max(moved, least), most)

    def state_dict(self) -> dict[str, Any]:
        return {"weight": self._weight, "steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._weight, self._steps = state["weight"], state["steps"]
