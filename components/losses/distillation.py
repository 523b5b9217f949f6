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


OWN = AllLogprobs()
_TEACHERS = Of(Need.TEACHER, OWN)


@dataclass(frozen=True)
class Distillation(Loss):
    """L = b KL(teacher, M) + (1 - b) KL(policy, M) at each token, with M = b teacher + (1 - b) policy and b the share.

    At b = 1 it is KL(policy, teacher), and at b = 0 KL(teacher, policy).
    """

    share: Share = 1.0

    needs = (OWN, _TEACHERS)
    reads_advantages = False

    def __call__(self, tokens: TokenStats) -> Term:
        own, teacher = alike(tokens[OWN], tokens[_TEACHERS])
        if self.share in (0, 1):
            values = divergence(own, teacher) if self.share else divergence(teacher, own)
        else:
            mixture = (teacher + math.log(self.share)).logaddexp(own + math.log(1 - self.share))
            values = self.share * divergence(teacher, mixture) + (1 - self.share) * divergence(own, mixture)
        return Term(values, {"teacher/kl": values})


def alike(own: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Models with one tokenizer may pad their vocabularies to different sizes."""
    if own.shape == other.shape:
        return own, other.detach()
    size = min(own.shape[1], other.shape[1])
    return own[:, :size].log_softmax(dim=1), other.detach()[:, :size].log_softmax(dim=1)


def divergence(first: Tensor, second: Tensor) -> Tensor:
    """KL, from log-probabilities."""
    return (first.exp() * (first - second)).sum(dim=1)
