"""ThinkTuning (RRV et al. 2025): a teacher's reflection is appended to some of the policy's responses."""

import random
from dataclasses import dataclass, replace

from components.guidance.base import Guidance
from components.losses.imitation import AdvantageAwareShaping
from components.models.role import filled
from components.rollouts.base import Rollouts, RolloutStrategy, Sampler, StepPlan
from components.types import Episode, Group, Source, StopReason
from components.utils.bounds import PositiveInt, Share
from components.utils.seeds import derive_seed

_QUESTION = (
    "A question:\n{prompt}\n\nYour own attempt at it:\n{response}\n\n"
    "Check the attempt, writing as its author. Say whether it is right and why, and end with the right answer."
)


@dataclass(frozen=True)
class ThinkTuning(Guidance):
    """`models.teacher` reflects on a `share` of the finished responses. Its words are appended before scoring.

    All tokens of such a response have L = -A p / d, with d = sg(p) + clip(A, -4, 4) / 4000, unclipped. With `fades`,
    the share falls to 0 over the first third of the run.
    """

    share: Share = 0.75
    fades: bool = False
    teacher_tokens: PositiveInt = 256
    question: str = _QUESTION
    loss = AdvantageAwareShaping()
    roles = ("teacher",)
    min_samples, scores_demonstrations, single_turn_only = 2, True, True

    def roll_out(self, rollout: RolloutStrategy, plan: StepPlan) -> Rollouts:
        rollouts = rollout.roll_out(plan)
        share = self.share * (max(0.0, 1 - 3 * plan.progress) if self.fades else 1)
        chosen = [
            (group, place)
            for group in rollouts.groups
            for place, episode in enumerate(group.episodes)
            if episode.stop_reason == StopReason.STOP
            and random.Random(derive_seed(episode.seed, "teach")).random() < share
        ]
        firsts = [group.episodes[place] for group, place in chosen]
        questions = [filled(self.question, prompt=each.task.prompt_text, response=each.response) for each in firsts]
        reflections = plan.sampler.role("teacher").generate(questions, plan.seeds(len(firsts)), self.teacher_tokens)
        for (group, place), first, reflection in zip(chosen, firsts, reflections, strict=True):
            group.episodes[place] = _continued(first, reflection.response, plan.sampler)
        plan.sampler.score(list({id(group): group for group, _ in chosen}.values()))
        return replace(rollouts, replaced=[*rollouts.replaced, *(Group(each.task, [each]) for each in firsts)])


def _continued(episode: Episode, reflection: str, sampler: Sampler) -> Episode:
    """The sampled tokens as they are, without their stop token, and then the teacher's words."""
    text, has_stop_token = sampler.text, sampler.text.stops(episode.token_ids[-1])
    longer = episode.branch(episode.length - has_stop_token, derive_seed(episode.seed, "taught"))
    added = text.tokens("\n" + text.as_plain_text(reflection))
    added = added[: text.context and max(0, text.context - len(longer.token_ids) - 1)]
    longer.demonstrate([*added, text.end_token])
    longer.response = text.decode(longer.token_ids[longer.response_start :])
    return replace(longer, stop_reason=StopReason.STOP, source=Source.GIVEN, supports=None, routes={})
