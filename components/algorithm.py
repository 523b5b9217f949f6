"""An algorithm is a choice for each slot. Nothing here knows a method by name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from components.advantages.base import Advantage, AdvantageModifier, Advantages
from components.bounds import NonNegative
from components.losses.aggregation import Aggregation
from components.losses.base import Loss, Term, TokenStats, TokenWeight
from components.losses.corrections import Automatic, Uncorrected
from components.regularisers.kl import KlEstimator, KlPenalty
from components.regularisers.reference import Reference
from components.types import Group


@dataclass(frozen=True)
class Algorithm:
    advantage: Advantage
    loss: Loss
    aggregation: Aggregation
    kl: KlEstimator
    reference: Reference
    correction: TokenWeight = field(default_factory=Automatic)
    beta: NonNegative = 0.0
    modifiers: dict[str, AdvantageModifier] = field(default_factory=dict)
    token_weights: dict[str, TokenWeight] = field(default_factory=dict)
    regularisers: dict[str, Loss] = field(default_factory=dict)

    @property
    def penalties(self) -> list[Loss]:
        return [*self.regularisers.values(), *([KlPenalty(self.beta, self.kl)] if self.beta else [])]

    @property
    def needs_reference(self) -> bool:
        return any(term.needs_reference for term in (self.loss, *self.penalties))

    @property
    def vanishes_without_advantage(self) -> bool:
        return all(term.vanishes_without_advantage for term in (self.loss, *self.penalties))

    def corrected_by(self, called_for: TokenWeight | None) -> "Algorithm":
        """With `algo/correction=auto` settled. A correction that the user chose stays."""
        return replace(self, correction=called_for or Uncorrected()) if isinstance(self.correction, Automatic) else self

    def slots(self) -> dict[str, object]:
        """Every component, by its config key, so that those with state can be saved."""
        names = ("advantage", "loss", "aggregation", "kl", "reference", "correction")
        single = {name: getattr(self, name) for name in names}
        chains = ("modifiers", "token_weights", "regularisers")
        return single | {f"{chain}.{name}": item for chain in chains for name, item in getattr(self, chain).items()}

    def advantages(self, groups: Sequence[Group]) -> Advantages:
        advantages = self.advantage.estimate(groups)
        for modifier in self.modifiers.values():
            advantages = modifier.modify(groups, advantages)
        return advantages

    def objective(self, tokens: TokenStats) -> Term:
        """The loss of each token: the weighted policy loss plus every penalty."""
        term = self.loss(tokens)
        values, metrics = term.values, dict(term.metrics)
        for weight in (self.correction, *self.token_weights.values()):
            values = values * weight(tokens).detach()
        for penalty in self.penalties:
            term = penalty(tokens)
            values = values + term.values
            metrics |= term.metrics
        return Term(values, metrics)
