"""Adaptive entropy regularisation (Zhang et al. 2025). Only the abstract could be checked: unconfirmed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from components.losses.base import Loss, Term, TokenStats
from components.utils.bounds import NonNegative, Positive, Share
from components.utils.vocabulary import Entropy


@dataclass
class Aer(Loss):
    """L = -α max(hard - p, 0) / hard × H, with p the group's success rate. With hard = 0 it is -α H where p = 0.

    α starts at 0. After each step it moves by rate towards an entropy of target times the first step's.
    """

    hard: Share = 0.2
    target: Positive = 0.4
    rate: NonNegative = 0.005

    needs = (Entropy(gradient=True),)

    def __post_init__(self) -> None:
        self._alpha = 0.0
        self._first_entropy: float | None = None

    def __call__(self, tokens: TokenStats) -> Term:
        entropy, rate = tokens[Entropy(gradient=True)], tokens.success_rate
        difficulty = (self.hard - rate).clamp(min=0) / self.hard if self.hard else rate == 0
        return Term(
            -self._alpha * difficulty * entropy, {"aer/entropy": entropy, "aer/alpha": 0 * entropy + self._alpha}
        )

    def observe(self, metrics: Mapping[str, float]) -> None:
        entropy = metrics["aer/entropy"]
        self._first_entropy = entropy if self._first_entropy is None else self._first_entropy
        wanted = self.target * self._first_entropy
        self._alpha = max(self._alpha + self.rate * ((entropy < wanted) - (entropy > wanted)), 0.0)

    def state_dict(self) -> dict[str, Any]:
        return {"alpha": self._alpha, "first_entropy": self._first_entropy}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._alpha, self._first_entropy = state["alpha"], state["first_entropy"]
