"""An algorithm, as a combination of an advantage estimator, a loss, regularisers and the other parts of an update."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from components.advantages.base import KL_COSTS, Advantage, AdvantageModifier, Advantages
from components.advantages.reward import RewardToGo
from components.critics.losses import ClippedMse, ValueLoss
from components.critics.spec import Critic, OwnModel
from components.errors import ConfigError
from components.filters.base import Filter
from components.losses.aggregation import Aggregation
from components.losses.base import Loss, Term, TokenStats, TokenWeight, bounded
from components.losses.corrections import Automatic, Uncorrected
from components.regularisers.kl import KlEstimator, KlPenalty
from components.regularisers.kl_control import Fixed, KlControl
from components.regularisers.reference import Reference
from components.shapers.base import Shaper
from components.types import Episode, Group
from components.types.needs import OLD_LOGPROBS, OLD_VALUES, Declaring, Key, Need, Of
from components.utils.bounds import NonNegative, PositiveInt


@dataclass(frozen=True)
class Teacher:
    """Where the teacher model is loaded from, for the methods that need one."""

    path: str | None = None
    revision: str | None = None


@dataclass(frozen=True)
class Algorithm:
    """The components under `algo` in the config. It combines them, and contains no code for any one method."""

    advantage: Advantage
    loss: Loss
    aggregation: Aggregation
    kl: KlEstimator
    reference: Reference
    correction: TokenWeight = field(default_factory=Automatic)
    beta: NonNegative = 0.0
    kl_in: Literal["loss", "reward"] = "loss"
    kl_control: KlControl = field(default_factory=Fixed)
    critic: Critic = field(default_factory=OwnModel)
    value_loss: ValueLoss = field(default_factory=ClippedMse)
    teacher: Teacher = field(default_factory=Teacher)
    restarts_optimiser: bool = False
    train_policy_from: PositiveInt | None = 1
    modifiers: dict[str, AdvantageModifier] = field(default_factory=dict)
    token_weights: dict[str, TokenWeight] = field(default_factory=dict)
    regularisers: dict[str, Loss] = field(default_factory=dict)
    shapers: dict[str, Shaper] = field(default_factory=dict)
    filters: dict[str, Filter] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for method in self.slots().values():
            if isinstance(method, Declaring):
                method.check_needs()

    @property
    def kl_in_reward(self) -> bool:
        return self.beta > 0 and self.kl_in == "reward"

    def trains_policy(self, step: int) -> bool:
        return self.train_policy_from is not None and step >= self.train_policy_from

    @property
    def kl_weight(self) -> float:
        """The current coefficient of the KL term."""
        return self.beta * self.kl_control.factor

    @property
    def penalties(self) -> list[Loss]:
        """The regularisers and the KL term. A KL term in the reward has the weight 0 here, and is only logged."""
        kl = KlPenalty(0.0 if self.kl_in_reward else self.kl_weight, self.kl)
        return [*self.regularisers.values(), *([kl] if self.beta else [])]

    @property
    def advantage_needs(self) -> list[Key]:
        """What has to be in `Episode.measured` before `advantages` is called."""
        kl = (OLD_LOGPROBS, Need.REFERENCE) if self.kl_in_reward else ()
        return _needs_of([self.advantage, *self.modifiers.values()], kl)

    @property
    def loss_needs(self) -> list[Key]:
        """What has to be in `TokenStats` before `objective` is called."""
        terms = [self.loss, self.correction, *self.token_weights.values(), *self.penalties]
        return _needs_of([*terms, self.value_loss] if self._fits_returns else terms, (Need.LOGPROBS, OLD_LOGPROBS))

    def needs(self, need: Key) -> bool:
        """Whether any component needs this. The reference or the teacher also counts if a statistic of it is needed."""
        own = [*self.advantage_needs, *self.loss_needs]
        models = [each.model if isinstance(each, Of) else Need.REFERENCE for each in own if _reads_a_model(each)]
        return need in own or need in models

    @property
    def keeps_groups_whole(self) -> bool:
        return self.needs(Need.WHOLE_GROUPS) or self.needs(Need.GROUPS_TOGETHER)

    @property
    def has_critic(self) -> bool:
        """Whether there is a critic, either for the advantage or for a loss that trains the values itself."""
        return self._fits_returns or Need.VALUES in self.loss.needs

    @property
    def _fits_returns(self) -> bool:
        return OLD_VALUES in self.advantage_needs

    def vanishes_without_advantage(self, *, on_policy: bool) -> bool:
        """Whether an episode whose advantages are all 0 has no loss and no gradient, so that it can be skipped."""
        terms = (self.loss, *self.penalties)
        promises = (term.vanishes_without_advantage or (on_policy and term.vanishes_on_policy) for term in terms)
        return all(promises) and not self.has_critic

    @property
    def metrics_vanish_too(self) -> bool:
        """Whether such an episode's metrics are 0 too. Each class has to say so itself, as a subclass may add some."""
        return all(vars(type(term)).get("metrics_vanish_too") for term in (self.loss, *self.penalties))

    def corrected_by(self, called_for: TokenWeight | None) -> "Algorithm":
        """Return a copy in which `algo/correction=auto` is `called_for`. A correction that the user chose stays."""
        called_for = None if self.loss.corrects_for_sampler else called_for
        return replace(self, correction=called_for or Uncorrected()) if isinstance(self.correction, Automatic) else self

    def with_only(self, loss: Loss) -> "Algorithm":
        """Return an algorithm that trains with this loss alone, without token weights, regularisers or a critic."""
        return Algorithm(RewardToGo(), loss, self.aggregation, self.kl, self.reference, Uncorrected())

    def slots(self) -> dict[str, object]:
        """Every component of the update, by its config key, so that those with state can be saved."""
        names = ("advantage", "loss", "aggregation", "kl", "kl_control", "reference", "correction", "value_loss")
        single = {name: getattr(self, name) for name in names}
        chains = ("modifiers", "token_weights", "regularisers")
        return single | {f"{chain}.{name}": item for chain in chains for name, item in getattr(self, chain).items()}

    def advantages(self, groups: Sequence[Group]) -> Advantages:
        """Compute the advantages, from episodes whose `measured` has the `advantage_needs`.

        If there is a critic, its targets are stored in each episode's `measured[Need.RETURNS]`.
        """
        episodes = [episode for group in groups for episode in group.scored]
        if self.kl_in_reward:
            groups = [replace(group, episodes=list(map(self._charged_for_kl, group.scored))) for group in groups]
        advantages = self.advantage.estimate(groups)
        if self._fits_returns:
            charged = (episode for group in groups for episode in group.scored)
            for episode, copy, returns in zip(episodes, charged, self.advantage.returns(groups), strict=True):
                episode.measured[Need.RETURNS] = copy.measured[Need.RETURNS] = returns
        for modifier in self.modifiers.values():
            advantages = modifier.modify(groups, advantages)
        return advantages

    def objective(self, tokens: TokenStats) -> Term:
        """Compute each token's loss: the weighted policy loss, plus the `penalties` and the value loss."""
        term = _term_of(self.loss, tokens)
        values, metrics, weighted = term.values, dict(term.metrics), dict(term.weighted)
        for weight in (self.correction, *self.token_weights.values()):
            values = values * weight(tokens).detach()
        added = [(penalty, 1.0) for penalty in self.penalties]
        if self._fits_returns:
            added.append((self.value_loss, self.critic.weight))
        for loss, scale in added:
            term = _term_of(loss, tokens)
            values = values + scale * term.values
            metrics |= term.metrics
            weighted |= term.weighted
        return Term(values, metrics, weighted)

    def observe(self, metrics: Mapping[str, float], episodes: int) -> None:
        """Let the adaptive terms see the metrics of a batch's updates."""
        for term in (self.loss, *self.regularisers.values()):
            term.observe(metrics)
        if self.beta:
            self.kl_control.observe(metrics["policy/kl"], episodes)

    def _charged_for_kl(self, episode: Episode) -> Episode:
        """Return a copy with the KL cost taken off its rewards. The original keeps the task's reward, for the logs."""
        import torch

        log_ratio = torch.from_numpy(episode.measured[OLD_LOGPROBS] - episode.measured[Need.REFERENCE])
        costs = (self.kl_weight * self.kl(bounded(log_ratio.double()))).numpy()
        reward = (episode.score.reward or 0) - float(costs.sum())
        score = replace(episode.score, reward=reward, unshaped=episode.score.raw_reward)
        return replace(episode, score=score, measured={**episode.measured, KL_COSTS: costs})


def _term_of(loss: Loss, tokens: TokenStats) -> Term:
    """Call the loss, and check its shape. A mean in place of the values would depend on the micro-batch."""
    term = loss(tokens)
    if not isinstance(term, Term) or getattr(term.values, "shape", None) != tokens.logprobs.shape:
        raise ConfigError(
            f"{type(loss).__name__} has to return Term(values) with one value for each token, in the shape of "
            "tokens.logprobs. Take no mean or sum: algo/aggregation does that."
        )
    return term


def _reads_a_model(need: Key) -> bool:
    return isinstance(need, Of) or need is Need.REFERENCE_MEAN


def _needs_of(methods: Iterable[Declaring], more: Collection[Key]) -> list[Key]:
    """All that these methods need, without duplicates and in a fixed order."""
    return list(dict.fromkeys([*more, *(need for method in methods for need in method.needs)]))
