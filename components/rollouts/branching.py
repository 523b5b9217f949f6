"""Tree search rollouts, which branch from the middle of a response. A branch shares its prefix with its parent."""

from __future__ import annotations

import itertools
import math
import random
import re
from dataclasses import dataclass, replace
from statistics import fmean

from components.rollouts.base import Rollouts, RolloutStrategy, Sampler, StepPlan
from components.types import Author, Episode, Group
from components.types.needs import Old
from components.utils.bounds import NonNegative, Portion, PositiveInt
from components.utils.seeds import derive_seed
from components.utils.vocabulary import Entropy

_ENTROPY = Old(Entropy())


@dataclass(frozen=True)
class CriticalTokenBranch(RolloutStrategy):
    """Branches at tokens of high entropy. One in 1 + `branches` responses of a group is sampled from the prompt.

    Each of these is cut before a random one of its `candidates` tokens of highest entropy, and the rest of the group
    continues from those cuts.
    """

    branches: PositiveInt = 3
    candidates: PositiveInt = 20

    min_samples, resumes = 2, True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = _trunks(plan, math.ceil(plan.samples / (1 + self.branches)))
        plan.sampler.measure([trunk for group in groups for trunk in group.episodes if trunk.length], [_ENTROPY])
        for group in groups:
            cuts = [(trunk, self.cut(trunk)) for trunk in group.episodes]
            seeds = plan.seeds(plan.samples - len(cuts))
            group.episodes += [trunk.branch(cut, seed) for seed, (trunk, cut) in zip(seeds, itertools.cycle(cuts))]
        return Rollouts(_finished(groups, plan))

    def cut(self, trunk: Episode) -> int:
        """The number of sampled tokens that the branches of this response keep."""
        if not trunk.length:
            return 0
        highest = (-trunk.measured[_ENTROPY]).argsort(kind="stable")[: self.candidates]
        return int(random.Random(derive_seed(trunk.seed, "cut")).choice(sorted(highest)))


@dataclass(frozen=True)
class EntropyTree(RolloutStrategy):
    """Samples chain_share × G responses, and forks each at its `forks` least likely tokens into `continuations`
    branches.

    G of the leaves are trained on, including a right and a wrong one if there are any. The others only count in the
    values of the tree's nodes.
    """

    chain_share: Portion = 0.375
    forks: PositiveInt = 2
    continuations: PositiveInt = 2

    min_samples, resumes = 2, True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = _trunks(plan, math.ceil(self.chain_share * plan.samples))
        for group in groups:
            cuts = [(trunk, cut) for trunk in group.episodes for cut in self.cuts(trunk)] * self.continuations
            group.episodes += [
                trunk.branch(cut, seed) for seed, (trunk, cut) in zip(plan.seeds(len(cuts)), cuts, strict=True)
            ]
        for group in _finished(groups, plan):
            leaves = sorted(group.scored, key=lambda leaf: derive_seed(leaf.seed, "trained"))
            of_each_kind = list({leaf.score.solved: leaf for leaf in leaves}.values())
            others = [leaf for leaf in leaves if not any(leaf is other for other in of_each_kind)]
            for leaf in [*of_each_kind, *others][plan.samples :]:
                leaf.masked = True
        return Rollouts(groups)

    def cuts(self, trunk: Episode) -> list[int]:
        """The indices of the least likely sampled tokens."""
        return list(trunk.of_sampled(trunk.logprobs).argsort(kind="stable")[: self.forks].tolist())


@dataclass(frozen=True)
class ProgressBonus(RolloutStrategy):
    """Cuts one response at a random `boundary`, and samples the group from there. The prefix has no loss.

    R += alpha (R - P), where P is the mean reward of `endings` continuations that are forced to answer at the cut.
    """

    alpha: NonNegative = 1.0
    endings: PositiveInt = 4
    boundary: str = "\n\n"
    interruption: str = "\n\nTime is up. The final answer is"
    ending_tokens: PositiveInt = 32

    resumes = True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        sampler, groups, endings = plan.sampler, _trunks(plan, 1), []
        interruption = sampler.text.tokens(self.interruption)
        discarded = 0
        for group in groups:
            (trunk,) = group.episodes
            cut = self._cut(trunk, sampler)
            discarded += trunk.generated
            group.episodes = [trunk.branch(cut, seed, trained=False) for seed in plan.seeds(plan.samples)]
            endings.append(
                Group(group.task, [trunk.branch(cut, seed, trained=False) for seed in plan.seeds(self.endings)])
            )
            # An ending has to stay within the engine's limit too.
            fitting = interruption[: max(0, plan.decoding.max_tokens - trunk.opening - cut - 1)]
            for ending in endings[-1].episodes:
                ending.append(fitting, Author.HINT)
                ending.opening += len(fitting)
        forced = [episode for group in endings for episode in group.episodes]
        sampler.generate(forced, plan.decoding, budget=self.ending_tokens)
        sampler.score(endings)
        discarded += sum(episode.generated for episode in forced)
        for group, ended in zip(_finished(groups, plan), endings, strict=True):
            for episode, reward in zip(group.scored, group.rewards, strict=True):
                episode.reshape(
                    reward + self.alpha * (reward - fmean(ended.rewards or group.rewards)), "progress_bonus"
                )
        return Rollouts(groups, discarded_tokens=discarded)

    def _cut(self, trunk: Episode, sampler: Sampler) -> int:
        """Choose how many sampled tokens to keep: none, or all up to the end of a random boundary."""
        tokens = trunk.of_sampled(trunk.token_ids).tolist()
        ends = [found.end() for found in re.finditer(re.escape(self.boundary), sampler.text.decode(tokens))]
        offset = random.Random(derive_seed(trunk.seed, "cut")).choice([0, *ends])
        return min(sampler.text.count_before(tokens, offset), max(len(tokens) - 1, 0))


def _trunks(plan: StepPlan, count: int) -> list[Group]:
    """Sample `count` unscored responses for each task. One has no tokens if its environment failed to start."""
    groups = plan.sampler.open(replace(plan, samples=count).requests(plan.prompts))
    plan.sampler.generate([episode for group in groups for episode in group.episodes], plan.decoding)
    return groups


def _finished(groups: list[Group], plan: StepPlan) -> list[Group]:
    """Complete the groups' unfinished episodes, and score them all."""
    plan.sampler.generate([episode for group in groups for episode in group.episodes], plan.decoding)
    plan.sampler.score(groups)
    return groups
