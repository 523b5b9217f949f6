"""ARPO's branching after observations (Dong et al. 2025)."""

from __future__ import annotations

import itertools
import math
import random
from dataclasses import dataclass, replace

from components.advantages.turns import first_tokens
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import Episode
from components.types.needs import Old
from components.utils.bounds import NonNegative, Portion, PositiveInt, Share
from components.utils.seeds import derive_seed
from components.utils.vocabulary import TopLogprobs


@dataclass(frozen=True)
class EntropyBranch(RolloutStrategy):
    """Branches a dialogue after observations that raise the entropy. A `share` of each group starts from the prompt.

    While the group has room, an episode forks after each observation with the probability base_chance + weight × (H of
    the previous turn - H of its first turn). Any remaining episodes start from the prompt too.

    H = Σ -q ln q over the top k probabilities q at a turn's first `tokens` tokens, divided by ln(vocabulary size).
    """

    share: Portion = 0.5
    base_chance: Share = 0.5
    weight: NonNegative = 0.2
    k: PositiveInt = 10
    tokens: PositiveInt = 20

    min_samples, resumes = 2, True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        sampler, top = plan.sampler, Old(TopLogprobs(self.k))
        groups = sampler.open(replace(plan, samples=math.ceil(self.share * plan.samples)).requests(plan.prompts))
        for turn in itertools.count(1):
            sampler.generate([episode for group in groups for episode in group.episodes], plan.decoding)
            open_groups = [group for group in groups if len(group.episodes) < plan.samples]
            continuing = [(group, each) for group in open_groups for each in group.episodes if turn < len(each.turns)]
            if not continuing:
                break
            sampler.measure([each for _, each in continuing if top not in each.measured], [top])
            for (group, episode), seed in zip(continuing, plan.seeds(len(continuing)), strict=True):
                roll = random.Random(derive_seed(seed, "fork")).random()
                has_room = len(group.episodes) < plan.samples
                if has_room and roll < self.chance(episode, turn, sampler.text.vocabulary_size):
                    group.episodes.append(episode.branch(first_tokens(episode)[turn], seed))
        for group in groups:
            first, seeds = group.episodes[0], plan.seeds(plan.samples - len(group.episodes))
            group.episodes += [replace(first.branch(0, seed), parent=None) for seed in seeds]
        sampler.generate([episode for group in groups for episode in group.episodes], plan.decoding)
        sampler.score(groups)
        return Rollouts(groups)

    def chance(self, episode: Episode, turn: int, vocabulary: int) -> float:
        """The probability that the episode forks just before that turn."""
        logprobs, starts = episode.measured[Old(TopLogprobs(self.k))], first_tokens(episode)
        first, last = (logprobs[starts[at] : starts[at + 1]][: self.tokens] for at in (0, turn - 1))
        rise = (first * math.e**first).sum() - (last * math.e**last).sum()
        return min(1.0, max(0.0, self.base_chance + self.weight * float(rise) / math.log(vocabulary)))
