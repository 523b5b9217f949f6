"""Preference losses. h is a response's log-probability minus the reference's, and D = h(chosen) - h(rejected)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.losses.base import Term, TokenStats
from components.losses.pairs import Pair, PairLoss, Smoothing, ranking_loss, reference_log_ratio, spread_over
from components.models.run_context import RunContext
from components.types import Group, Source
from components.types.needs import Need, Prepared
from components.utils.bounds import NonNegative, Positive, Share

_IS_GIVEN = Prepared("is given")


@dataclass(frozen=True)
class Dpo(PairLoss):
    """L = -(1 - e) log sigmoid(beta D) - e log sigmoid(-beta D) + nll × the chosen response's mean -lp.

    e is `smoothing`, and D = h(chosen) - h(rejected), where h is the sum of lp - reference or, with `per_token`, its
    mean.
    """

    beta: Positive = 0.1
    smoothing: Smoothing = 0.0
    nll: NonNegative = 0.0
    per_token: bool = False

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        margin = self.beta * pair.difference(reference_log_ratio(tokens) / (tokens.lengths if self.per_token else 1))
        return pair.term(ranking_loss(margin, self.smoothing) - self.nll * pair.of_chosen(tokens.logprobs), margin)


@dataclass(frozen=True)
class Ipo(PairLoss):
    """L = (D - 1 / (2 beta))², with D as in DPO."""

    beta: Positive = 0.1
    per_token: bool = True

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        difference = pair.difference(reference_log_ratio(tokens) / (tokens.lengths if self.per_token else 1))
        return pair.term((difference - 1 / (2 * self.beta)).square(), self.beta * difference)


@dataclass(frozen=True)
class Simpo(PairLoss):
    """L = -log sigmoid(beta (the chosen's mean lp - the rejected's) - margin). There is no reference."""

    beta: Positive = 2.5
    margin: NonNegative = 1.375

    more_needs = ()

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        margin = self.beta * pair.difference(tokens.logprobs)
        return pair.term(ranking_loss(margin - self.margin), margin)


@dataclass(frozen=True)
class Orpo(PairLoss):
    """L = the chosen's mean -lp - beta log sigmoid(log odds(chosen) - log odds(rejected)). There is no reference.

    odds = P / (1 - P), where P = exp(the response's mean lp).
    """

    beta: NonNegative = 0.1
    more_needs = ()

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        mean = tokens.episode_mean(tokens.logprobs)
        margin = pair.difference(mean - (-mean.clamp(max=-1e-7).expm1()).log())
        return pair.term(self.beta * ranking_loss(margin) - pair.of_chosen(tokens.logprobs), margin)


@dataclass(frozen=True)
class AutoregressiveReward(PairLoss):
    """L = -log sigmoid(beta (the chosen's Σ lp - the rejected's)), which makes lp a reward for each token."""

    beta: Positive = 0.05
    more_needs = ()

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        margin = self.beta * pair.difference(tokens.episode_sum(tokens.logprobs))
        return pair.term(ranking_loss(margin), margin)


@dataclass(frozen=True)
class Inpo(PairLoss):
    """L = (g(policy) - share g(reference) - (1 - share) g(old) - 1 / (2 eta))².

    g is the chosen response's sum of lp minus the rejected response's, under that model.
    """

    eta: Positive = 0.0075
    share: Share = 1 / 3

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        anchor = self.share * tokens[Need.REFERENCE_MEAN] + (1 - self.share) * tokens.old_logprobs
        difference = pair.difference(tokens.episode_sum(tokens.logprobs - anchor))
        return pair.term((difference - 1 / (2 * self.eta)).square(), difference)


class _PairLossWithSources(PairLoss):
    """A pair loss that needs to know which episodes the policy did not sample."""

    more_needs = (Need.REFERENCE_MEAN, _IS_GIVEN)

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        super().prepare(groups, run_context)
        spread_over(groups, _IS_GIVEN, lambda episode: episode.source == Source.GIVEN)


@dataclass(frozen=True)
class Xpo(_PairLossWithSources):
    """L = DPO's + alpha × the mean Σ lp of the responses that the reference sampled, which pushes away from them."""

    beta: Positive = 0.1
    alpha: NonNegative = 1e-5

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        margin, is_given = self.beta * pair.difference(reference_log_ratio(tokens)), tokens[_IS_GIVEN]
        bonus = is_given * tokens.episode_sum(tokens.logprobs) / tokens.group_sum(is_given).clamp(min=1)
        term = pair.term(ranking_loss(margin), margin)
        return replace(term, values=term.values + self.alpha * bonus)


@dataclass(frozen=True)
class Hypo(_PairLossWithSources):
    """L = DPO's on the given pair + weight × the mean over fresh samples of sg(h - the mean h of the others) × Σ lp."""

    beta: Positive = 0.1
    weight: NonNegative = 1e-3

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        log_ratio, fresh = reference_log_ratio(tokens), 1 - tokens[_IS_GIVEN]
        margin, count = self.beta * pair.difference(log_ratio), tokens.group_sum(fresh).round()
        others = (tokens.group_sum(fresh * log_ratio) - log_ratio) / (count - 1).clamp(min=1)
        pull = fresh * (log_ratio - others).detach() * tokens.episode_sum(tokens.logprobs) / count.clamp(min=1)
        term = pair.term(ranking_loss(margin), margin)
        return replace(term, values=term.values + self.weight * pull)
