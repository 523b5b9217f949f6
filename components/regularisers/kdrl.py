"""KDRL (Xu et al. 2025): distillation beside the reward. Confirmed only from third parties' accounts."""

from dataclasses import dataclass
from typing import Literal

from components.losses.base import Loss, Term, TokenStats, bounded
from components.regularisers.kl import K2
from components.types.needs import Need
from components.utils.bounds import NonNegative


@dataclass(frozen=True)
class Kdrl(Loss):
    """L = β (lp - teacher)² / 2, on all responses, on failures, or on groups without a success.

    β starts at beta and falls by decay each step, down to floor.
    """

    beta: NonNegative = 2e-3
    decay: NonNegative = 0.0
    floor: NonNegative = 0.0
    responses: Literal["all", "failures", "failed_groups"] = "all"

    needs = (Need.TEACHER,)

    def __call__(self, tokens: TokenStats) -> Term:
        kl = K2()(bounded(tokens.logprobs - tokens[Need.TEACHER]))
        exempt = {"failures": tokens.succeeded, "failed_groups": tokens.success_rate > 0}.get(self.responses)
        distilled = kl if exempt is None else kl * ~exempt
        return Term(max(self.beta - self.decay * (tokens.step - 1), self.floor) * distilled, {"teacher/kl": kl})
