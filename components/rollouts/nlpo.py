"""NLPO (Ramamurthy et al. 2022): the policy acts only within the likely tokens of an earlier copy of itself."""

from dataclasses import dataclass, replace

from components.engines.guides import TopSetOf
from components.rollouts.base import StepPlan
from components.rollouts.group import GroupRollout
from components.utils.bounds import Portion, PositiveInt


@dataclass(frozen=True)
class Nlpo(GroupRollout):
    """Each token is drawn from the smallest top set of `models.mask` with a mass above top_p, and at least min_tokens.

    The policy is renormalised on that set, in sampling and in the loss.
    """

    top_p: Portion = 0.9
    min_tokens: PositiveInt = 100
    roles = ("mask",)

    def adjust(self, plan: StepPlan) -> StepPlan:
        return replace(plan, sampler=plan.sampler.guided(TopSetOf("mask", self.top_p, self.min_tokens)))
