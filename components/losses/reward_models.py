"""Losses that train a reward model: a head on the last token of a whole dialogue."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from components.losses.base import Term, TokenStats
from components.losses.pairs import LENGTH, Pair, PairLoss, Smoothing, ranking_loss, spread_over
from components.models.run_context import RunContext
from components.types import Group
from components.types.needs import Key, Need, Prepared
from components.utils.bounds import NonNegative, Positive, PositiveInt

if TYPE_CHECKING:
    from torch import Tensor

    from components.models.policy import Policy


_MARGIN = Prepared("margin")


class RewardModelLoss(PairLoss):
    """The base class of losses that train a reward model's head on pairs."""

    more_needs: ClassVar[tuple[Key, ...]] = (Need.VALUES,)
    unit_rows: ClassVar[bool] = False
    """Whether each row of the head's weight is normalised to length 1."""

    @property
    def outputs(self) -> int:
        """The number of the head's outputs."""
        return 1

    def add_head(self, policy: Policy, seed: int) -> bool:
        from components.models.heads import ScoreHead

        policy.add_value_head(lambda width: ScoreHead(width, self.outputs, seed, unit=self.unit_rows))
        return True

    def exported(self) -> dict[str, Any]:
        """The settings with which the head is exported as that of a Hugging Face sequence classifier."""
        return {"outputs": self.outputs, "kept": 1, "unit_rows": self.unit_rows, "config": {}}


@dataclass(frozen=True)
class BradleyTerry(RewardModelLoss):
    """With u = r(chosen) - r(rejected) - margin and e the smoothing,
    L = -(1 - e) log sigmoid(u) - e log sigmoid(-u) + centring × (r(chosen) + r(rejected))².

    A row's own `margin` is added to the margin.
    """

    margin: NonNegative = 0.0
    smoothing: Smoothing = 0.0
    centring: NonNegative = 0.0

    more_needs = (Need.VALUES, _MARGIN)

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        super().prepare(groups, run_context)
        spread_over(groups, _MARGIN, lambda episode: self.margin + (episode.task.columns.get("margin") or 0))

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        chosen, rejected = pair.of_chosen(tokens[Need.VALUES][:, 0]), pair.of_rejected(tokens[Need.VALUES][:, 0])
        loss = ranking_loss(chosen - rejected - tokens[_MARGIN], self.smoothing)
        return pair.term(loss + self.centring * (chosen + rejected).square(), chosen - rejected)


@dataclass(frozen=True)
class Odin(RewardModelLoss):
    """Trains a quality head Q and a length head N, both with weights of norm 1. Only Q is exported.

    L = Bradley-Terry on Q + N, plus length × (|ρ(Q)| + 1 - ρ(N) + |ρ(Q + N)|), plus orthogonality × |the dot product of
    their weights|, where ρ is the correlation with the response's length over the update.
    """

    length: NonNegative = 1.0
    orthogonality: NonNegative = 1.0

    more_needs = (Need.VALUES, Need.WHOLE_GROUPS)
    unit_rows = True
    outputs = 2

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        quality, verbosity, overlap = tokens[Need.VALUES].unbind(dim=1)
        own, other, both = (_correlation(each, tokens[LENGTH]) for each in (quality, verbosity, quality + verbosity))
        penalty = self.length * (own.abs() + 1 - other + both.abs()) + self.orthogonality * overlap.abs()
        return pair.term(ranking_loss(pair.difference(quality + verbosity)) + penalty, pair.difference(quality))


@dataclass(frozen=True)
class Gpm(RewardModelLoss):
    """The head gives a unit vector v of 2 × blocks numbers. L = -log sigmoid(s / temperature), with
    s = Σ v(chosen)[2j] v(rejected)[2j+1] - v(chosen)[2j+1] v(rejected)[2j].
    """

    blocks: PositiveInt = 1
    temperature: Positive = 0.1

    @property
    def outputs(self) -> int:
        return 2 * self.blocks

    def exported(self) -> dict[str, Any]:
        return super().exported() | {"kept": self.outputs, "config": {"preference_temperature": self.temperature}}

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        vectors = tokens[Need.VALUES] / tokens[Need.VALUES].norm(dim=1, keepdim=True).clamp(min=1e-12)
        margin = vectors.new_zeros(len(vectors))
        for even, odd in zip(vectors.T[0::2], vectors.T[1::2], strict=True):
            margin = (
                margin + pair.of_chosen(even) * pair.of_rejected(odd) - pair.of_chosen(odd) * pair.of_rejected(even)
            )
        return pair.term(ranking_loss(margin / self.temperature), margin / self.temperature)


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    first, second = first - first.mean(), second - second.mean()
    return first @ second / (first.square().sum() * second.square().sum() + 1e-12).sqrt()
