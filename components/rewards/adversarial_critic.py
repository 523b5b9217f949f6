"""A game between the policy and a critic that says where to look for its failure, after RLAC (Wu et al. 2025)."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from components.errors import ConfigError
from components.models.role import filled
from components.models.run_context import RunContext
from components.rewards.composite import Composite
from components.rewards.rows import said
from components.rewards.scoring.failures import not_scored, score_safely
from components.types import AuxiliaryBatch, Episode, Group, Score, Task
from components.types.needs import Prepared
from components.utils.bounds import PositiveInt
from components.utils.seeds import derive_seed

_CRITIC = "critic"
_FAILURES = Prepared("confirmed failures")
_QUESTION = "{prompt}\n\nA response:\n{response}\n\nName the one way in which it most likely fails.{checks}"


class AdversarialCritic(Composite):
    """`models.critic` makes `claims` about how each response fails. R = the share that a validator does not confirm.

    The critic earns 1 for a confirmed claim, and else 0. A claim is the number of one of `checks`, which confirms it if
    the response fails that check alone. Or else `validator(task, response, claim)` says whether it is true.
    """

    roles = trained_roles = (_CRITIC,)

    def __init__(
        self,
        checks: Mapping[str, Any] | None = None,
        validator: Callable[[Task, str, str], bool | None] | None = None,
        claims: PositiveInt = 4,
        claim_tokens: PositiveInt = 32,
        question: str = _QUESTION,
    ) -> None:
        super().__init__({} if validator else checks or {})
        if not (validator or self.parts):
            raise ConfigError(
                "The critic's claims need reward.checks.NAME=REWARD or reward.validator._target_=FUNCTION."
            )
        self.validator, self.claims, self.claim_tokens, self.question = validator, claims, claim_tokens, question
        self.reads_policy = True
        self._claims: dict[int, Group] = {}
        """By the seed of a response, the critic's scored claims about it, until the critic is trained."""

    def reference(self, task: Task) -> str | None:
        return super().reference(task) if self.parts else task.solution or task.answer

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        import numpy as np

        super().measure(groups, run_context)
        episodes = [episode for group in groups for episode in group.episodes]
        listed = "".join(f"\n{number}. {name}" for number, name in enumerate(self.parts, 1))
        checks = listed and f" Reply with the number of a check:{listed}"
        prompts = [
            filled(self.question, prompt=each.task.prompt_text, response=said(each), checks=checks) for each in episodes
        ]
        asked = [
            (prompt, derive_seed(each.seed, "claim", n))
            for prompt, each in zip(prompts, episodes, strict=True)
            for n in range(self.claims)
        ]
        replies = run_context.role(_CRITIC).generate(
            [each[0] for each in asked], [each[1] for each in asked], self.claim_tokens
        )
        subjects = [episode for episode in episodes for _ in range(self.claims)]
        verdicts = self._validated(subjects, list(map(said, replies)))
        for place, episode in enumerate(episodes):
            own = slice(place * self.claims, (place + 1) * self.claims)
            scores = (Score(None if verdict is None else float(verdict)) for verdict in verdicts[own])
            claims = [replace(reply, score=score) for reply, score in zip(replies[own], scores, strict=True)]
            self._claims[episode.seed] = Group(claims[0].task, claims)
            episode.measured[_FAILURES] = np.array(self._claims[episode.seed].rewards)

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        found = (episode.measured[_FAILURES] for episode in episodes)
        return [Score(1 - fmean(each)) if len(each) else not_scored("the validator gave no verdict") for each in found]

    def auxiliary_batches(
        self, sampled: Sequence[Group], kept: Sequence[Group], run_context: RunContext
    ) -> list[AuxiliaryBatch]:
        claims, self._claims = self._claims, {}
        seeds = dict.fromkeys(episode.seed for group in sampled for episode in group.episodes)
        return [AuxiliaryBatch([claims[seed] for seed in seeds if seed in claims], model=_CRITIC)]

    def _validated(self, subjects: Sequence[Episode], claims: Sequence[str]) -> list[bool | None]:
        if self.validator:
            return [self.validator(each.task, said(each), claim) for each, claim in zip(subjects, claims, strict=True)]
        named = [found[0] if (found := re.search(r"\d+", claim)) else "" for claim in claims]
        verdicts: list[bool | None] = [False] * len(claims)
        for number, check in enumerate(self.parts.values(), 1):
            places = [place for place, name in enumerate(named) if name == str(number)]
            scores = score_safely(check, [subjects[place] for place in places]) if places else []
            for place, score in zip(places, scores, strict=True):
                verdicts[place] = None if score.reward is None else not score.solved
        return verdicts
