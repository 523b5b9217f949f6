"""Kahneman-Tversky optimisation (Ethayarajh et al. 2024)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from components.losses.base import Loss, Term, TokenStats
from components.losses.pairs import reference_log_ratio, spread_over
from components.models.run_context import RunContext
from components.types import Author, Episode, Group
from components.types.needs import OLD_LOGPROBS, Need, Prepared
from components.utils.bounds import NonNegative, Positive

_KL_BASELINE = Prepared("mismatched log-ratio")


@dataclass(frozen=True)
class Kto(Loss):
    """L = good (1 - sigmoid(beta (h - k))) for a success, and bad (1 - sigmoid(beta (k - h))) for a failure.

    h is the sum of lp - reference, and k = max(0, the batch's mean h of each prompt with another prompt's response).
    """

    beta: Positive = 0.1
    good: NonNegative = 1.0
    bad: NonNegative = 1.0

    needs = (Need.REFERENCE_MEAN, _KL_BASELINE)
    reads_advantages = False

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        """Estimate k, the KL baseline, from each prompt joined with the responses of the previous group."""
        mismatched = []
        for group, other in zip(groups, [*groups[-1:], *groups[:-1]], strict=True):
            if other is group:
                continue
            own = group.scored[0]
            for response in other.scored:
                mismatched.append(episode := Episode(group.task))
                episode.append(own.token_ids[: own.prompt_length], Author.PROMPT)
                episode.demonstrate(response.of_sampled(response.token_ids).tolist())
        run_context.measure(mismatched, [OLD_LOGPROBS, Need.REFERENCE])
        ratios = [float((each.measured[OLD_LOGPROBS] - each.measured[Need.REFERENCE]).sum()) for each in mismatched]
        baseline = max(0.0, fmean(ratios or [0]))
        spread_over(groups, _KL_BASELINE, lambda episode: baseline)

    def __call__(self, tokens: TokenStats) -> Term:
        gain = self.beta * (reference_log_ratio(tokens) - tokens[_KL_BASELINE])
        values = (self.good * (-gain).sigmoid()).where(tokens.succeeded, self.bad * gain.sigmoid())
        return Term(
            values, weighted={"kto/margin": gain.where(tokens.succeeded, -gain), "kto/drift": tokens[_KL_BASELINE]}
        )
