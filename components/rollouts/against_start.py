"""Groups that mix the policy's responses with those of an opponent that is closer to the starting model."""

from __future__ import annotations

from dataclasses import dataclass

from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import Author, Source
from components.types.needs import Need
from components.utils.bounds import Portion


@dataclass(frozen=True)
class AgainstStart(RolloutStrategy):
    """Half of each group is sampled from softmax((1 - share) × the policy's logits + share × the starting model's).

    Those responses are scored with the others. They are in the loss only if `trained` is set.
    """

    share: Portion = 1.0
    trained: bool = True

    needs = (Need.START_SAMPLES,)
    min_samples, gives = 2, True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        sampler, groups = plan.sampler, plan.sampler.open(plan.requests(plan.prompts))
        own = plan.samples - plan.samples // 2
        theirs = [episode for group in groups for episode in group.episodes[own:]]
        sampler.generate([episode for group in groups for episode in group.episodes[:own]], plan.decoding)
        (sampler.starting if self.share == 1 else sampler.blended(self.share)).generate(theirs, plan.decoding)
        generated = sum(episode.generated for episode in theirs)  # Once they count as given, no group counts them.
        for episode in theirs:
            episode.reattribute(Author.POLICY, Author.TEACHER)
            episode.source, episode.masked = Source.GIVEN, not self.trained
        sampler.score(groups)
        return Rollouts(groups, discarded_tokens=generated)
