"""R³L's reflect-then-retry (Shi et al. 2026)."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from components.advantages.turns import first_tokens
from components.rewards.base import by_group
from components.rollouts.base import GroupRequest, Rollouts, RolloutStrategy, StepPlan
from components.types import AuxiliaryBatch, Episode, Group, Score, Source
from components.utils.bounds import PositiveInt

_QUESTION = (
    "Here is an attempt at a task, which earned {reward}.\n\n{attempt}\n\n"
    'At which turn did it first go wrong? Write "Turn N:", and then advice for trying again from there.'
)


@dataclass(frozen=True)
class ReflectRetry(RolloutStrategy):
    """Samples half of each group, and fills the other half with retries after a reflection.

    The policy reflects on an attempt, naming a turn and giving advice. It then retries from that turn with the advice
    in its prompt, which is removed for training. Neither attempt is trained on before that turn.

    If a retry succeeds with a higher reward, the reflection and the retry with its advice are also trained on -log p.
    """

    question: str = _QUESTION
    advice: str = "\n\nAdvice from an earlier attempt: {advice}"
    reflection_tokens: PositiveInt = 64
    attempt_tokens: PositiveInt = 1024

    min_samples, resumes = 2, True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        sampler, retried = plan.sampler, plan.samples // 2
        groups = sampler.sample(replace(plan, samples=plan.samples - retried).requests(plan.prompts))
        firsts = [(group, episode) for group in groups for episode in group.scored[:retried]]
        reflections = self._reflect([episode for _, episode in firsts], plan)
        retries, discarded = [], 0
        for (_, first), reflection, seed in zip(firsts, reflections, plan.seeds(len(firsts)), strict=True):
            pivot = self.pivot(reflection.response, len(first.turns))
            retry = first.branch(kept := first_tokens(first)[pivot], seed, trained=False)
            advice = self.advice.replace("{advice}", sampler.text.as_plain_text(reflection.response))
            retry.sampling_prompt, retry.source = sampler.hinted_prompt(first, advice), Source.ADOPTED
            first.supports = first.supports and first.supports.between(kept, first.length)
            first.opening, first.turns, first.measured = retry.opening, first.turns[pivot:], {}
            discarded += kept + reflection.generated
            retries.append(retry)
        sampler.generate(retries, plan.decoding)
        for (group, _), retry in zip(firsts, retries, strict=True):
            group.episodes.append(retry)
        sampler.score([Group(own[0].task, own) for own in by_group(retries)])
        helped = [
            Group(first.task, [_as_demonstration(reflection), _as_demonstration(retry)])
            for (_, first), reflection, retry in zip(firsts, reflections, retries, strict=True)
            if retry.score.succeeded and (retry.score.reward or 0) > (first.score.reward or 0)
        ]
        auxiliary = [AuxiliaryBatch(helped, own_step=False)] if helped else []
        return Rollouts(groups, auxiliary=auxiliary, discarded_tokens=discarded)

    @staticmethod
    def pivot(reflection: str, turns: int) -> int:
        """The index, from 0, of the turn that the reflection names. It is 0 if it names no turn of the attempt."""
        named = re.search(r"turn\s*(\d{1,4})", reflection, re.IGNORECASE)
        return int(named[1]) - 1 if named and 1 <= int(named[1]) <= turns else 0

    def _reflect(self, attempts: list[Episode], plan: StepPlan) -> list[Episode]:
        """Ask the policy, outside the environment, where each attempt went wrong."""
        plain, decoding = plan.sampler.single_turn, replace(plan.decoding, max_tokens=self.reflection_tokens)
        requests = []
        for episode in attempts:
            said = [(each.action, each.observed) for each in episode.exchanges] or [(episode.response, "")]
            turns = (f"Turn {number}: {action}\n{seen}" for number, (action, seen) in enumerate(said, start=1))
            whole = "\n".join([replace(episode.task, prompt=episode.shown or episode.task.prompt).prompt_text, *turns])
            attempt = plain.text.as_plain_text(plain.text.decode(plain.text.tokens(whole)[-self.attempt_tokens :]))
            prompt = self.question.replace("{reward}", f"{episode.score.reward:g}").replace("{attempt}", attempt)
            requests.append(GroupRequest(replace(episode.task, prompt=prompt), plan.seeds(1), decoding))
        reflections = [group.episodes[0] for group in plain.open(requests)]
        plain.generate(reflections, decoding)
        return reflections


def _as_demonstration(episode: Episode) -> Episode:
    """Copy an episode as a demonstration, with the prompt that it was sampled under."""
    shown = episode.after_prompt(episode.sampling_prompt or episode.token_ids[: episode.response_start])
    at_one = shown.temperatures.first(0).followed_by_run(1.0, len(shown.token_ids))
    return replace(shown, score=Score(1.0), temperatures=at_one)
