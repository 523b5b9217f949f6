"""Losses for tokens that the policy did not sample."""

from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.losses.ppo_clip import pessimistic
from components.types.needs import OLD_LOGPROBS, Key
from components.utils.bounds import NonNegative, Positive, Share
from components.utils.vocabulary import Entropy

_ENTROPY = Entropy(gradient=True)


@dataclass(frozen=True)
class Imitation(Loss):
    """L = weight × (-log p - entropy × H): the supervised loss."""

    weight: NonNegative = 1.0
    entropy: NonNegative = 0.0

    reads_advantages = False

    @property
    def needs(self) -> tuple[Key, ...]:
        return (_ENTROPY,) if self.entropy else ()

    def __call__(self, tokens: TokenStats) -> Term:
        values = -tokens.logprobs - (self.entropy * tokens[_ENTROPY] if self.entropy else 0)
        return Term(self.weight * values, {"imitation/nll": -tokens.logprobs})


@dataclass(frozen=True)
class ShapedImitation(Loss):
    """L = -A p / (p + gamma), which weighs unlikely tokens more than -A p would."""

    gamma: Positive = 0.1

    vanishes_without_advantage = True

    def __call__(self, tokens: TokenStats) -> Term:
        probability = tokens.logprobs.exp()
        return Term(-tokens.advantages * probability / (probability + self.gamma), {"imitation/nll": -tokens.logprobs})


@dataclass(frozen=True)
class MixtureRatio(Loss):
    """L = -A (1 - p)^gamma × 2 p / (p_old + (p_old + 1) / 2), with no gradient through the first factor."""

    gamma: NonNegative = 0.5

    needs = (OLD_LOGPROBS,)
    vanishes_without_advantage = True

    def __call__(self, tokens: TokenStats) -> Term:
        probability, old = tokens.logprobs.exp(), tokens.old_logprobs.exp()
        focus = (1 - probability.detach()).clamp(min=0) ** self.gamma
        ratio = 2 * probability / (old + (old + 1) / 2)
        return Term(-tokens.advantages * focus * ratio, {"imitation/nll": -tokens.logprobs})


@dataclass(frozen=True)
class AdvantageAwareShaping(Loss):
    """L = -A p / d, with d = sg(p) + clip(A, -4, 4) / 4000. Below 0 d is sg(p) / 1.0001, and above 1 sg(p) / 0.9999.

    A token with A < 0 and p < 0.01 has PPO's clipped loss instead.
    """

    eps: Share = 0.2
    needs = (OLD_LOGPROBS,)
    vanishes_without_advantage = True

    def __call__(self, tokens: TokenStats) -> Term:
        advantages, probability = tokens.advantages, tokens.logprobs.exp()
        fixed = probability.detach()
        divisor = fixed + advantages.clamp(-4, 4) / 4000
        divisor = (fixed / 1.0001).where(divisor < 0, (fixed / 0.9999).where(divisor > 1, divisor))
        clipped = pessimistic(tokens.ratio, advantages, 1 - self.eps, 1 + self.eps)
        shaped = probability / divisor.clamp(min=1e-30)
        return Term(-advantages * clipped.where((advantages < 0) & (fixed < 0.01), shaped))
