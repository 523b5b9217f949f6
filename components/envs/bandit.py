"""A multi-armed bandit, to be explored within one episode (Chen et al. 2025)."""

import math
import random
from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge

from components.envs.base import Env, Step
from components.envs.choices import chosen_number
from components.types import Task
from components.utils.bounds import NonNegative, PositiveInt


@dataclass
class MetaBandit(Env):
    """Arms have means m from N(0, 1) and draws from N(m, 1). Each turn shows their counts N and observed means Q.

    A pull earns its draw (original), (m - lowest m) / (highest m - lowest m) (strategic), or 1 if it is the arm with
    the highest Q + exploration × √(ln t / N) (algorithmic). An episode is correct if its last pull is the best arm.
    """

    arms: Annotated[int, Ge(2)] = 5
    pulls: PositiveInt = 8
    pays: Literal["original", "strategic", "algorithmic"] = "strategic"
    exploration: NonNegative = 0.5
    invalid: float = -0.5

    def reset(self, task: Task, seed: int) -> str:
        self._random = random.Random(seed)
        self.means = [self._random.gauss() for _ in range(self.arms)]
        self.draws: list[list[float]] = [[] for _ in range(self.arms)]
        self._pulled: list[int | None] = []
        rules = (
            f"You have {self.pulls} pulls of {self.arms} slot machines. Earn the most. Reply with a machine's number."
        )
        return f"{rules}\n{self._table()}"

    def step(self, action: str) -> Step:
        number = chosen_number(action, self.arms)
        arm = number - 1 if number and number <= self.arms else None
        reward = self.invalid if arm is None else self._pull(arm)
        self._pulled.append(arm)
        best, done = self.means.index(max(self.means)), len(self._pulled) == self.pulls
        metrics = {
            "best_arm": self._pulled.count(best) / len(self._pulled),
            "suffix_failure": best not in self._pulled[len(self._pulled) // 2 :],
        }
        return Step(self._table(), reward, done, arm == best, arm is not None, metrics=metrics)

    def cut_short(self) -> Step:
        return Step(reward=self.invalid * (self.pulls - len(self._pulled)), correct=False)

    def _pull(self, arm: int) -> float:
        bounds = [self._upper_bound(draws) for draws in self.draws]
        self.draws[arm].append(draw := self._random.gauss(self.means[arm]))
        if self.pays == "strategic":
            return (self.means[arm] - min(self.means)) / (max(self.means) - min(self.means))
        return draw if self.pays == "original" else float(bounds[arm] == max(bounds))

    def _upper_bound(self, draws: list[float]) -> float:
        if not draws:
            return math.inf
        return sum(draws) / len(draws) + self.exploration * math.sqrt(math.log(sum(map(len, self.draws))) / len(draws))

    def _table(self) -> str:
        rows = (
            f"{len(draws)} pulls, mean {sum(draws) / len(draws):.1f}" if draws else "untried" for draws in self.draws
        )
        return "\n".join(f"{number}: {row}" for number, row in enumerate(rows, start=1))
