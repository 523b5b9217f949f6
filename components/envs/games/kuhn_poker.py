"""Kuhn poker (Kuhn 1950)."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.envs.choices import chosen
from components.envs.games.base import Game
from components.utils.bounds import PositiveInt

CARDS = "JQK"
EQUILIBRIUM = {
    (): (1 / 3, 0, 1),
    ("check",): (1 / 3, 0, 1),
    ("bet",): (0, 1 / 3, 1),
    ("check", "bet"): (0, 2 / 3, 1),
}
"""By the moves so far, the chance of putting in a chip with each card."""


@dataclass
class KuhnPoker(Game):
    """The cards are J, Q and K, and the ante and the bet are 1. Whoever has more chips after the rounds wins.

    The rewards are Tic-Tac-Toe's. The optimal player plays an equilibrium of a single round.
    """

    rounds: PositiveInt = 5

    names = ("first", "second")
    rules = (
        "We play Kuhn poker. Each has one of the cards J, Q and K, and puts in a chip; a bet or a call is one more. "
        "The higher card takes the pot, and the most chips win the game. Reply with only the number of your move."
    )

    def deal(self) -> None:
        self._round = self._lead = 0
        self._moves: tuple[str, ...]
        self._news: tuple[list[str], list[str]] = ([], [])
        self._deal_round()

    def legal(self) -> Sequence[str]:
        return () if self._round == self.rounds else options(self._moves)

    def read(self, reply: str) -> str | None:
        found = chosen(reply, r"[0-9]|\b(?:check|bet|fold|call)\b")
        return dict(zip("12", self.legal(), strict=True)).get(found or "", found)

    def play(self, move: str) -> None:
        self._moves, self.mover = (*self._moves, move), 1 - self.mover
        self._news[self.mover].append(f"I {move}.")
        if options(self._moves):
            return
        opener = self._round % 2
        won = winnings(self._moves, self._cards[opener], self._cards[1 - opener]) * (1 - 2 * opener)
        self._lead, self._round = self._lead + won, self._round + 1
        for player, sign in enumerate((1, -1)):
            self._news[player].append(
                f"You {'win' if sign * won > 0 else 'lose'} {abs(won)}, and are at {sign * self._lead}."
            )
        self._deal_round()

    def view(self) -> str:
        news, (passive, active) = " ".join(self._news[self.mover]), self.legal()
        self._news[self.mover].clear()
        return f"{news} 1: {passive}, 2: {active}. Your card: {CARDS[self._cards[self.mover]]}".lstrip()

    def lead(self) -> int:
        return self._lead

    def optimal_move(self) -> str:
        return self.legal()[self.random.random() < EQUILIBRIUM[self._moves][self._cards[self.mover]]]

    def _deal_round(self) -> None:
        self._cards, self.mover = self.random.sample(range(len(CARDS)), 2), self._round % 2
        self._moves = ()


def options(moves: tuple[str, ...]) -> tuple[str, ...]:
    """The move without a chip, and the one with."""
    if moves not in EQUILIBRIUM:
        return ()
    return ("fold", "call") if "bet" in moves else ("check", "bet")


def winnings(moves: tuple[str, ...], card: int, other_card: int) -> int:
    """Of the player who opened the round."""
    if moves[-1] == "fold":
        return 1 if moves[0] == "bet" else -1
    return (2 if "call" in moves else 1) * (1 if card > other_card else -1)
