"""Divergences over the whole vocabulary (Agarwal et al. 2023)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import Loss, Term, TokenStats
from components.types.needs import Need, Of
from components.utils.bounds import Share
from components.utils.vocabulary import AllLogprobs

if TYPE_CHECKING:
    from torch import Tensor


POLICY_LOGPROBS = AllLogprobs()
_TEACHER_LOGPROBS = Of(Need.TEACHER, POLICY_LOGPROBS)


@dataclass(frozen=True)
class Distillation(Loss):
    """The generalised Jensen-Shannon divergence at each token: L = b KL(teacher, M) + (1 - b) KL(policy, M).

    b is `share`, and M = b teacher + (1 - b) policy. At b = 1 it is KL(policy, teacher), and at b = 0 KL(teacher,
    policy).
    """

    share: Share = 1.0

    needs = (POLICY_LOGPROBS, _TEACHER_LOGPROBS)
    reads_advantages = False

    def __call__(self, tokens: TokenStats) -> Term:
        own, teacher = on_common_vocabulary(tokens[POLICY_LOGPROBS], tokens[_TEACHER_LOGPROBS])
        values = jensen_shannon(own, teacher, self.share)
        return Term(values, {"teacher/kl": values})


def jensen_shannon(own: Tensor, teacher: Tensor, share: float) -> Tensor:
    """The divergence of `Distillation` at each token, from log-probabilities of shape (tokens, vocabulary)."""
    if share in (0, 1):
        return kl_divergence(own, teacher) if share else kl_divergence(teacher, own)
    mixture = (teacher + math.log(share)).logaddexp(own + math.log(1 - share))
    return share * kl_divergence(teacher, mixture) + (1 - share) * kl_divergence(own, mixture)


def on_common_vocabulary(own: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Cut two (tokens, vocabulary) tensors to one size, since models with one tokenizer may pad it differently."""
    if own.shape == other.shape:
        return own, other.detach()
    size = min(own.shape[1], other.shape[1])
    return own[:, :size].log_softmax(dim=1), other.detach()[:, :size].log_softmax(dim=1)


def kl_divergence(first: Tensor, second: Tensor) -> Tensor:
    """KL(first, second) at each token, from log-probabilities of shape (tokens, vocabulary)."""
    return (first.exp() * (first - second)).sum(dim=1)
