"""OREAL (Lyu et al. 2025): a second model weighs each token by what it says about the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

from components.losses.base import Loss, Term, TokenStats
from components.losses.pairs import log_sigmoid
from components.models.run_context import RunContext
from components.types import AuxiliaryBatch, Group
from components.types.needs import Need, Prepared
from components.utils.bounds import NonNegative

SUCCESS_CHANCE = Prepared("success chance")
_MODEL = "token_model"


@dataclass(frozen=True)
class Oreal(Loss):
    """A success has L = -A max(2q - 1, 0) lp, and a failure L = -negative × A max(1 - 2q, 0) exp(lp - sg(lp)).

    Each kind is averaged over its own tokens. q = sigmoid(the mean of z up to this token), where z is the head of
    `models.token_model`, which is trained on the same episodes.
    """

    negative: NonNegative = 0.5
    needs = (SUCCESS_CHANCE, Need.WHOLE_STEP)
    roles = (_MODEL,)

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        import numpy as np
        from scipy.special import expit

        episodes = [episode for group in groups for episode in group.scored if episode.length and not episode.masked]
        read = [episode.shifted(run_context.text.end_token) for episode in episodes]
        for episode, values in zip(episodes, run_context.role(_MODEL).outputs(read, Need.VALUES), strict=True):
            episode.measured[SUCCESS_CHANCE] = expit(values[:, 0].cumsum() / np.arange(1, len(values) + 1))

    def auxiliary_batches(
        self, sampled: Sequence[Group], kept: Sequence[Group], run_context: RunContext
    ) -> list[AuxiliaryBatch]:
        end = run_context.text.end_token
        groups = [Group(own.task, [each.shifted(end) for each in own.scored if not each.masked]) for own in kept]
        return [AuxiliaryBatch(groups, model=_MODEL)]

    def __call__(self, tokens: TokenStats) -> Term:
        lean, succeeded = 2 * tokens[SUCCESS_CHANCE] - 1, tokens.succeeded
        positive = lean.clamp(min=0) * tokens.logprobs
        negative = self.negative * (-lean).clamp(min=0) * (tokens.logprobs - tokens.logprobs.detach()).exp()
        of_own_kind = tokens.weights[succeeded].sum().where(succeeded, tokens.weights[~succeeded].sum())
        scale = tokens.weights.sum() / of_own_kind
        return Term(-tokens.advantages * scale * positive.where(succeeded, negative))


class OutcomeClassifier(Loss):
    """For a model with a head: L = the binary cross-entropy between sigmoid(the head's mean output) and success."""

    needs = (Need.VALUES,)
    reads_advantages = False

    def __call__(self, tokens: TokenStats) -> Term:
        mean = tokens.episode_mean(tokens[Need.VALUES][:, 0])
        margin = mean.where(tokens.succeeded, -mean)
        return Term(-log_sigmoid(margin), weighted={"outcome/accuracy": (margin > 0).float()})
