"""Tic-Tac-Toe."""

import functools
from collections.abc import Sequence

from components.envs.choices import chosen
from components.envs.games.base import Game

_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))


class TicTacToe(Game):
    """A win earns 1, a loss -1 and a draw 0. An invalid move ends the game with -1.5, and 0.5 for the other."""

    names = ("X", "O")
    rules = "We play Tic-Tac-Toe, and you are {name}. Three in a row win. Reply with only the number of a free cell."

    def deal(self) -> None:
        self.board = "123456789"

    def legal(self) -> Sequence[str]:
        return _free(self.board)

    def read(self, reply: str) -> str | None:
        return chosen(reply, "[0-9]")

    def play(self, move: str) -> None:
        self.board, self.mover = self.board.replace(move, self.names[self.mover]), 1 - self.mover

    def view(self) -> str:
        return f"{self.board[:3]}\n{self.board[3:6]}\n{self.board[6:]}\nFree: {' '.join(self.legal())}\nYour move:"

    def lead(self) -> int:
        return _lead(self.board)

    def optimal_move(self) -> str:
        mark, sign = self.names[self.mover], 1 - 2 * self.mover
        values = {move: sign * value(self.board.replace(move, mark), -sign) for move in self.legal()}
        return self.random.choice([move for move, own in values.items() if own == max(values.values())])


@functools.cache
def value(board: str, sign: int) -> int:
    """X's result if both play their best. `sign` is 1 where X moves."""
    later = [sign * value(board.replace(move, "X" if sign > 0 else "O"), -sign) for move in _free(board)]
    return sign * max(later) if later else _lead(board)


def _free(board: str) -> list[str]:
    return [] if _lead(board) else [cell for cell in board if cell.isdigit()]


def _lead(board: str) -> int:
    lines = ["".join(board[cell] for cell in line) for line in _LINES]
    return ("XXX" in lines) - ("OOO" in lines)
