"""What the games share: two players, opponents, and SPIRAL's rewards (Liu et al. 2025)."""

import random
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from components.envs.base import Env, Step
from components.rewards.scoring.failures import refuse_tasks
from components.types import Task

OPPONENTS = ("self", "random", "optimal")
_PLAYER_NUMBERS = (None, "", 0, 1, "0", "1")
_INVALID_MOVE, _OTHERS_INVALID_MOVE = -1.5, 0.5


@dataclass
class Game(Env):
    """The policy plays both players, unless the task names an `opponent`.

    Then the column `seat` is 0 if it moves first.
    """

    explain: bool = True

    has_seats = True
    names: ClassVar[tuple[str, str]]
    rules: ClassVar[str]

    @abstractmethod
    def deal(self) -> None:
        """Set up the game, and `mover`."""

    @abstractmethod
    def legal(self) -> Sequence[str]:
        """Return the legal moves of the player to move. There are none once the game is over."""

    @abstractmethod
    def read(self, reply: str) -> str | None: ...

    @abstractmethod
    def play(self, move: str) -> None: ...

    @abstractmethod
    def view(self) -> str:
        """Return the observation of the player to move."""

    @abstractmethod
    def lead(self) -> int:
        """Return, at the end, a number above 0 if the first player has won, and below 0 if the second has."""

    @abstractmethod
    def optimal_move(self) -> str: ...

    def check(self, tasks: Sequence[Task]) -> None:
        odd = [(task, f"the opponent {name!r}") for task in tasks if (name := _opponent(task)) not in OPPONENTS]
        odd += [
            (task, f"the seat {seat!r}") for task in tasks if (seat := task.columns.get("seat")) not in _PLAYER_NUMBERS
        ]
        refuse_tasks(
            odd, "The game cannot be set up", f"`opponent` is one of {', '.join(OPPONENTS)}, and `seat` 0 or 1."
        )

    def reset(self, task: Task, seed: int) -> str:
        self.random, self.mover = random.Random(seed), 0
        self._opponent, self._policy_player = _opponent(task), int(task.columns.get("seat") or 0)
        self._told: set[int] = set()
        self.deal()
        self._let_opponent_move()
        return self._ask()

    def step(self, action: str) -> Step:
        if (move := self.read(action) or "") not in self.legal():
            return self.cut_short()
        self.play(move)
        self._let_opponent_move()
        if self.legal():
            return Step(self._ask())
        sign = (self.lead() > 0) - (self.lead() < 0)
        return self._ended((sign, -sign))

    def cut_short(self) -> Step:
        """Treat reaching a limit as an invalid move, or the loser could stall for a draw."""
        return self._ended(
            (_OTHERS_INVALID_MOVE, _INVALID_MOVE) if self.mover else (_INVALID_MOVE, _OTHERS_INVALID_MOVE), valid=False
        )

    def _let_opponent_move(self) -> None:
        while self._opponent != "self" and self.mover != self._policy_player and self.legal():
            self.play(self.optimal_move() if self._opponent == "optimal" else self.random.choice(self.legal()))

    def _ask(self) -> str:
        self.player, is_new = self.names[self.mover], self.mover not in self._told
        self._told.add(self.mover)
        return f"{self.rules.format(name=self.player)}\n{self.view()}" if is_new and self.explain else self.view()

    def _ended(self, rewards: tuple[float, float], *, valid: bool = True) -> Step:
        """Return the last step. A win counts as correct, unless it came from the other player's invalid move."""
        own, by_name = rewards[self._policy_player], dict(zip(self.names, rewards, strict=True))
        results = {"win": own == 1, "draw": own == 0, "loss": own < 0} if self._opponent != "self" else {}
        metrics = {f"{name}_against_{self._opponent}": value for name, value in results.items()}
        return Step("", by_name, True, {name: each == 1 for name, each in by_name.items()}, valid, metrics=metrics)


def _opponent(task: Task) -> str:
    return str(task.columns.get("opponent") or "self")
