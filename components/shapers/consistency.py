"""GRPO-CARE's consistency bonus (Chen et al. 2025)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, response_positions, rewarded, sampled_positions
from components.types import Episode, Group
from components.types.needs import Need
from components.utils.bounds import NonNegative, Portion


@dataclass(frozen=True)
class ConsistencyBonus(Shaper):
    """Rewards good responses whose answer the reference model finds likely after their reasoning.

    A response is eligible if its unshaped reward a is above 0.1 and at least its group's mean. It gets R += weight × a
    if its q is at most `margin` below the mean q of the eligible ones, where q = min(cap, the geometric mean of the
    reference's probabilities of the answer's tokens).
    """

    weight: NonNegative = 0.5
    cap: Portion = 0.95
    margin: NonNegative = 0.01

    needs = (Need.REFERENCE,)

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        eligible = [_accurate(group) for group in groups]
        plan.sampler.measure([episode for own in eligible for episode in own], self.needs)
        rewards = []
        for group, own in zip(groups, eligible, strict=True):
            likelihoods = {id(episode): self._likelihood(episode, plan) for episode in own}
            least = fmean(likelihoods.values()) - self.margin - 1e-12 if own else math.inf
            for episode, reward in rewarded([group]):
                consistent = likelihoods.get(id(episode), -math.inf) >= least
                rewards.append(reward + self.weight * (episode.score.raw_reward or 0) * consistent)
        return rewards

    def _likelihood(self, episode: Episode, plan: StepPlan) -> float:
        span, logprobs = response_positions(episode), episode.measured[Need.REFERENCE]
        tokens = episode.token_ids[span.start : span.stop]
        offsets = _answer_span(episode, plan.sampler.text.thinking.closing)
        start, end = (span.start + plan.sampler.text.count_before(tokens, offset) for offset in offsets)
        positions = sampled_positions(episode)
        own = logprobs[(start - 1 <= positions) & (positions < end)]
        return min(self.cap, math.exp((own if len(own) else logprobs).mean(dtype=float)))


def _accurate(group: Group) -> list[Episode]:
    """The group's episodes that are eligible for the bonus."""
    raw = [episode.score.raw_reward or 0 for episode in group.scored]
    mean = fmean(raw or [0])
    return [each for each, own in zip(group.scored, raw, strict=True) if own > 0.1 and own >= mean - 1e-12]


def _answer_span(episode: Episode, end_of_thinking: str) -> tuple[int, int]:
    """The positions, counted from 1, of the answer's first and last character in the response.

    The answer is the `<answer>` block, or else what the verifier extracted, or else all that follows the reasoning.
    """
    text, final = episode.response, episode.score.final_answer
    if (opening := text.rfind("<answer>")) >= 0:
        closing = text.find("</answer>", opening)
        return opening + len("<answer>") + 1, len(text) if closing < 0 else closing
    if final and (place := text.rfind(final)) >= 0:
        return place + 1, place + len(final)
    return len(text) - len(text.rpartition(end_of_thinking)[2]) + 1, len(text)
