"""What the losses on a preferred and a rejected response share.

A group's pair is its episodes of the highest and the lowest advantage. Where all are equal it has none. Each of the
two carries half of the pair's loss, so that `seq_sum_token_mean` gives the mean over groups.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar

from annotated_types import Ge, Lt

from components.losses.base import Loss, Term, TokenStats
from components.models.run_context import RunContext
from components.types import Episode, Group
from components.types.needs import Key, Need, Prepared

if TYPE_CHECKING:
    from torch import Tensor


_TIE = 1e-4
"""A margin below this counts as a tie. Rounding errors between two passes over the same weights are smaller."""


LENGTH = Prepared("length")
Smoothing = Annotated[float, Ge(0), Lt(0.5)]


class Pair:
    """Finds each group's pair. `chosen` and `rejected` are masks that are True on those episodes' tokens.

    The methods take and return tensors of shape (tokens,), in which each token has its group's result.
    """

    def __init__(self, tokens: TokenStats) -> None:
        self.tokens = tokens
        counts = tokens.episode.bincount()
        first_tokens = counts.cumsum(dim=0) - counts
        advantages = tokens.advantages[first_tokens][tokens.episode]  # The first token's stands for its episode.
        best, worst = (self._extreme(advantages, how) for how in ("amax", "amin"))
        self.chosen, self.rejected = (self._first(advantages == end) & (best > worst) for end in (best, worst))

    def of_chosen(self, values: Tensor) -> Tensor:
        """The mean over the chosen episode's tokens."""
        return self.tokens.group_sum(values * self.chosen)

    def of_rejected(self, values: Tensor) -> Tensor:
        """The mean over the rejected episode's tokens."""
        return self.tokens.group_sum(values * self.rejected)

    def difference(self, values: Tensor) -> Tensor:
        return self.of_chosen(values) - self.of_rejected(values)

    def term(self, loss: Tensor, margin: Tensor) -> Term:
        """Combine each pair's loss with its metrics. `margin` is the model's preference for the chosen response."""
        share, longer = (self.chosen | self.rejected) / 2, self.difference(self.tokens[LENGTH]).round().sign()
        side = margin.detach().sign() * (margin.detach().abs() > _TIE)
        metrics = {"share": margin.new_ones(()), "margin": margin, "accuracy": (1 + side) / 2}
        metrics |= {"picks_longer": (1 + side * longer) / 2, "shorter_wins": (1 - longer) / 2}
        return Term(share * loss, weighted={f"pair/{name}": share * values for name, values in metrics.items()})

    def _extreme(self, values: Tensor, how: str) -> Tensor:
        group = self.tokens.group
        return values.new_zeros(int(group.max()) + 1).scatter_reduce(0, group, values, how, include_self=False)[group]

    def _first(self, among: Tensor) -> Tensor:
        episode = self.tokens.episode
        return episode == self._extreme(episode.where(among, len(episode)), "amin")


class PairLoss(Loss):
    """The base class of losses on a chosen and a rejected response. A subclass implements `of_pair`."""

    more_needs: ClassVar[tuple[Key, ...]] = (Need.REFERENCE_MEAN,)

    @property
    def needs(self) -> tuple[Key, ...]:
        return (Need.GROUPS_TOGETHER, LENGTH, *self.more_needs)

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        spread_over(groups, LENGTH, lambda episode: episode.response_length)

    def __call__(self, tokens: TokenStats) -> Term:
        return self.of_pair(tokens, Pair(tokens))

    @abstractmethod
    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        """Compute the loss, usually through `pair.term`."""


def spread_over(groups: Sequence[Group], need: Key, value: Callable[[Episode], float]) -> None:
    """Store `value(episode)` for every token of each scored episode, in its `measured[need]`."""
    import numpy as np

    for episode in (episode for group in groups for episode in group.scored):
        episode.measured[need] = np.full(episode.length, value(episode), dtype=np.float64)


def reference_log_ratio(tokens: TokenStats) -> Tensor:
    """On each token, h: its episode's log-probability under the policy minus that under the reference."""
    return tokens.episode_sum(tokens.logprobs - tokens[Need.REFERENCE_MEAN])


def log_sigmoid(values: Tensor) -> Tensor:
    return -(-values).logaddexp(values.new_zeros(()))


def ranking_loss(logits: Tensor, smoothing: float = 0.0) -> Tensor:
    """The Bradley-Terry loss of a preference's logits, with label smoothing."""
    return -(1 - smoothing) * log_sigmoid(logits) - smoothing * log_sigmoid(-logits)
