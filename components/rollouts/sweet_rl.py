"""SWEET-RL (Zhou et al. 2025): a critic that sees the solution ranks the policy's actions at single turns."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.advantages.turns import first_tokens
from components.models.role import filled
from components.rewards.scoring.failures import refuse_tasks
from components.rollouts.base import Rollouts, RolloutStrategy, Sampler, StepPlan
from components.rollouts.preference_pairs import as_pair
from components.types import POLICY, AuxiliaryBatch, Episode, Group, Task
from components.utils.bounds import Count, PositiveInt
from components.utils.seeds import derive_seed

_CRITIC = "critic"


@dataclass(frozen=True)
class SweetRl(RolloutStrategy):
    """Up to step `critic_steps`, `models.critic` learns to prefer a passing dialogue to each worse one of its group.

    It reads them with the row's solution in the prompt. Later steps sample `actions` at one turn of each task, and
    score each by its mean lp under the critic less that under the policy. The policy is trained on `pairs` of one from
    the upper half and one from the lower.
    """

    critic_steps: Count = 20
    actions: PositiveInt = 16
    pairs: PositiveInt = 4
    hint: str = "\n\nThe hidden solution: {solution}"
    roles = trained_roles = (_CRITIC,)
    min_samples, resumes, replaces_prompts, trains_on_groups = 2, True, True, False

    def check(self, tasks: Sequence[Task]) -> None:
        faults = [(task, "it has no solution") for task in tasks if not (task.solution or task.answer)]
        refuse_tasks(faults, "sweet_rl has nothing to show its critic", "Give each row a `solution` or an `answer`.")

    def roll_out(self, plan: StepPlan) -> Rollouts:
        groups = plan.sampler.sample(plan.requests(plan.prompts))
        if plan.step > self.critic_steps:
            return Rollouts([], replaced=groups, auxiliary=[AuxiliaryBatch(self._action_pairs(groups, plan))])
        pairs = []
        for group in groups:
            best = max(group.scored, key=lambda each: each.score.reward or 0, default=None)
            if best and best.score.solved:
                worse = [each for each in group.scored if (each.score.reward or 0) < (best.score.reward or 0)]
                pairs += [
                    as_pair(self._informed(best, plan.sampler), self._informed(each, plan.sampler)) for each in worse
                ]
        return Rollouts([], replaced=groups, auxiliary=[AuxiliaryBatch(pairs, model=_CRITIC)])

    def _action_pairs(self, groups: Sequence[Group], plan: StepPlan) -> list[Group]:
        sampler, by_turn = plan.sampler, []
        for dialogue in (group.scored[0] for group in groups if group.scored and group.scored[0].turns):
            kept = random.Random(derive_seed(dialogue.seed, "turn")).choice(first_tokens(dialogue))
            by_turn.append([dialogue.branch(kept, seed, trained=False) for seed in plan.seeds(self.actions)])
        sampler.generate([each for own in by_turn for each in own], replace(plan.decoding, one_turn=True))
        sampler.discard([each for own in by_turn for each in own])
        by_turn = [[each for each in own if each.length] for own in by_turn]
        actions = [each for own in by_turn for each in own]
        informed = sampler.role(_CRITIC).outputs([self._informed(each, sampler) for each in actions])
        own = sampler.role(POLICY).outputs([replace(each, supports=None) for each in actions])
        scores = {each.seed: float(a.mean() - b.mean()) for each, a, b in zip(actions, informed, own, strict=True)}
        return [pair for each in by_turn for pair in self.pairs_of(each, scores)]

    def pairs_of(self, actions: Sequence[Episode], scores: dict[int, float]) -> list[Group]:
        ranked, half = sorted(actions, key=lambda each: -scores[each.seed]), len(actions) // 2
        if not half:
            return []
        rng, count = random.Random(derive_seed(actions[0].seed, "pairs")), min(self.pairs, half)
        drawn = zip(rng.sample(ranked[:half], count), rng.sample(ranked[-half:], count), strict=True)
        return [as_pair(better, worse) for better, worse in drawn if better.token_ids != worse.token_ids]

    def _informed(self, episode: Episode, sampler: Sampler) -> Episode:
        hint = filled(self.hint, solution=episode.task.solution or episode.task.answer)
        return episode.after_prompt(sampler.hinted_prompt(episode, hint) or episode.token_ids[: episode.response_start])
