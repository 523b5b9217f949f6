"""Losses for one of `models` that has a head: regression on given targets, a hinge on pairs, and ArCHer's critic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import Loss, Term, TokenStats
from components.losses.pairs import Pair, PairLoss
from components.types.needs import Need, Of, Prepared
from components.utils.bounds import Share

if TYPE_CHECKING:
    from torch import Tensor

TARGETS = Prepared("value targets")
TURN_FACTS = Prepared("turn facts")
"""On each token, which part of a replayed turn its episode is, and the turn's reward."""
TAKEN, FRESH, NEXT_STATE = range(3)
TARGET_VALUES = Of(Need.REFERENCE, Need.VALUES)


class ValueRegression(Loss):
    """L = (V - target)² / 2 for the head's first output. A method puts the targets into `measured[TARGETS]`."""

    needs = (Need.VALUES, TARGETS)
    reads_advantages = False

    def __call__(self, tokens: TokenStats) -> Term:
        return Term((tokens[Need.VALUES][:, 0] - tokens[TARGETS]).square() / 2)


class PairHinge(PairLoss):
    """L = max(0, 1 - D(chosen) + D(rejected)), with D = tanh(the head's first output)."""

    more_needs = (Need.VALUES,)

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        margin = pair.difference(tokens[Need.VALUES][:, 0].tanh())
        return pair.term((1 - margin).clamp(min=0), margin)


@dataclass(frozen=True)
class TurnCritic(Loss):
    """L = Σ_k (Qk(s, a) - R - gamma V'k(s'))² + (Vk(s) - Q'k(s, a~))², where ' marks the reference's head.

    The head has the outputs Q1, Q2, V1 and V2. V is read before a turn's first token, and Q after its last. A group
    holds the turn that was taken, a fresh one a~, and the next state unless the episode has ended.
    """

    gamma: Share = 0.95
    needs = (Need.VALUES, TARGET_VALUES, TURN_FACTS, Need.GROUPS_TOGETHER)
    reads_advantages = False

    def __call__(self, tokens: TokenStats) -> Term:
        part, reward = tokens[TURN_FACTS].unbind(dim=1)
        is_first = tokens.episode.diff(prepend=tokens.episode[:1] - 1) != 0
        is_last = is_first.roll(-1)

        def at(values: Tensor, place: Tensor, of: int) -> Tensor:
            return tokens.group_sum(values * (place & (part == of)) * tokens.lengths)

        own, target = tokens[Need.VALUES], tokens[TARGET_VALUES].detach()
        loss = own.new_zeros(len(own))
        for q, v in ((0, 2), (1, 3)):
            loss = (
                loss
                + (at(own[:, q], is_last, TAKEN) - reward - self.gamma * at(target[:, v], is_first, NEXT_STATE)) ** 2
            )
            loss = loss + (at(own[:, v], is_first, TAKEN) - at(target[:, q], is_last, FRESH)) ** 2
        return Term(loss * (part == TAKEN))
