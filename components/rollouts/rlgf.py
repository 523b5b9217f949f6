"""Reinforcement learning with guided feedback (Chang et al. 2023): the policy and a guide each write a part."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from components.advantages.base import whitened
from components.advantages.gae import Gae
from components.losses.values import TARGETS
from components.rollouts.base import Rollouts, RolloutStrategy, Sampler, StepPlan
from components.types import Author, AuxiliaryBatch, Episode, Group, Turn
from components.types.needs import OLD_VALUES, Key, Need
from components.utils.bounds import Count, Share
from components.utils.seeds import derive_seed

_GUIDE, _CRITIC = "guide", "guide_critic"


@dataclass(frozen=True)
class Rlgf(RolloutStrategy):
    """With the chance `mix`, one model's sample is cut after a uniform 1 to T - 1 tokens. The other writes the rest.

    ppo_plus: `models.guide` begins, and the policy and its critic train on the policy's part. aggrevated: the policy
    begins and trains on its part, with GAE over the whole from `models.guide_critic`, which trains on the guide's part.
    lols: a step is ppo_plus with the chance `ppo_plus_share`. d2lols: aggrevated up to `switch_step`, then ppo_plus.
    """

    variant: Literal["ppo_plus", "aggrevated", "lols", "d2lols"] = "ppo_plus"
    mix: Share = 0.8
    ppo_plus_share: Share = 0.8
    switch_step: Count = 20
    lam: Share = 0.95
    resumes, gives, single_turn_only = True, True, True

    @property
    def roles(self) -> tuple[str, ...]:
        return (_GUIDE,) if self.variant == "ppo_plus" else (_GUIDE, _CRITIC)

    @property
    def trains_on_groups(self) -> bool:  # type: ignore[override]
        return self.variant == "ppo_plus"

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = plan.sampler.open(plan.requests(plan.prompts))
        return self._guide_first(groups, plan) if self.guide_begins(plan) else self._policy_first(groups, plan)

    def guide_begins(self, plan: StepPlan) -> bool:
        if self.variant == "lols":
            return random.Random(derive_seed(plan.seed, "lols")).random() < self.ppo_plus_share
        return self.variant == "ppo_plus" or (self.variant == "d2lols" and plan.step > self.switch_step)

    def _beginnings(self, groups: Sequence[Group], writer: Sampler, plan: StepPlan) -> dict[int, Episode]:
        """By the seed of each episode that is mixed, a cut sample with that seed."""
        episodes = [episode for group in groups for episode in group.episodes]
        mixed = [each for each in episodes if random.Random(derive_seed(each.seed, "mix")).random() < self.mix]
        drafts = [episode.branch(0, derive_seed(episode.seed, "draft")) for episode in mixed]
        writer.generate(drafts, plan.decoding)
        writer.discard(drafts)
        return {
            episode.seed: draft.branch(
                random.Random(derive_seed(draft.seed, "cut")).randrange(1, draft.length), episode.seed
            )
            for episode, draft in zip(mixed, drafts, strict=True)
            if draft.length > 1
        }

    def _guide_first(self, groups: list[Group], plan: StepPlan) -> Rollouts:
        begun = self._beginnings(groups, plan.sampler.of(_GUIDE), plan)
        for seed, beginning in begun.items():
            begun[seed] = replace(beginning.branch(beginning.length, seed, trained=False), parent=None, routes={})
            begun[seed].reattribute(Author.POLICY, Author.HINT)
        for group in groups:
            group.episodes = [begun.get(episode.seed, episode) for episode in group.episodes]
        plan.sampler.generate([episode for group in groups for episode in group.episodes], plan.decoding)
        plan.sampler.score(groups)
        return Rollouts(groups)

    def _policy_first(self, groups: list[Group], plan: StepPlan) -> Rollouts:
        begun = self._beginnings(groups, plan.sampler, plan)
        for group in groups:
            group.episodes = [begun.get(episode.seed, episode).copy() for episode in group.episodes]
        plan.sampler.of(_GUIDE).generate([episode for group in groups for episode in group.episodes], plan.decoding)
        plan.sampler.score(groups)
        scored = [episode for group in groups for episode in group.scored]
        own, advantages, of_guide = [], [], []
        for episode, values in zip(scored, plan.sampler.role(_CRITIC).outputs(scored, Need.VALUES), strict=True):
            whole = [Group(episode.task, [replace(episode, measured={OLD_VALUES: values[:, 0].astype(float)})])]
            (estimated,), cut = Gae(lam=self.lam, whiten=False).estimate(whole), episode.inherited
            turn = Turn(episode.prompt_length + cut, len(episode.token_ids))
            targets: dict[Key, Any] = {TARGETS: (estimated + values[:, 0])[cut:]}
            of_guide.append(Group(episode.task, [replace(episode, turns=[turn], measured=targets)]))
            if cut:
                own.append(Group(episode.task, [replace(begun[episode.seed], score=episode.score)]))
                advantages.append(estimated[:cut])
        for episode in (episode for group in groups for episode in group.episodes):
            episode.reattribute(Author.POLICY, Author.HINT)  # So that it does not count as the policy's own attempt.
        auxiliary = [AuxiliaryBatch(own, advantages=whitened(advantages)), AuxiliaryBatch(of_guide, model=_CRITIC)]
        return Rollouts([], replaced=groups, auxiliary=auxiliary)
