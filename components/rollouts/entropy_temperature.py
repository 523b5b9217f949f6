"""E3-RL4LLMs' adaptive temperature, which keeps the entropy near a target (Liao et al. 2025)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from annotated_types import Ge, Lt

from components.errors import ConfigError
from components.losses.base import TokenWeight
from components.rollouts.base import Rollouts, RolloutStrategy, StepPlan
from components.types import Stateful, Task
from components.utils.bounds import Portion
from components.utils.curves import half_cosine

_MAX_FACTOR = 4.0
"""The factor by which the temperature may differ from `sampling.temperature`."""


class EntropyTemperature(RolloutStrategy):
    """Wraps the strategy `base`, and adapts its sampling temperature T to keep the entropy H near a target H*.

    After each step, T *= 1 + T ln(H* / H) / (ln V + ln ln V), where V is the vocabulary size. H* is the first step's
    entropy. From the progress `anneal_from` on, it decays along a cosine to `final` times that.
    """

    def __init__(
        self, base: RolloutStrategy, final: Portion = 0.9, anneal_from: Annotated[float, Ge(0), Lt(1)] = 0.6
    ) -> None:
        self.base, self.final, self.anneal_from = base, final, anneal_from
        if base.gives:
            raise ConfigError(
                "rollout.base returns responses that the policy did not sample, so no temperature applies."
            )
        for name, default in vars(RolloutStrategy).items():
            if isinstance(default, int):  # Each flag or limit that a strategy declares.
                setattr(self, name, getattr(base, name))
        self._factor, self._first_entropy, self._temperature = 1.0, 0.0, 1.0
        self._nll = (0.0, 0)
        """The sum of -log p over the latest step's sampled tokens, and their number. The mean estimates H."""

    @property
    def needs(self) -> Any:
        return self.base.needs

    def check(self, tasks: Sequence[Task]) -> None:
        self.base.check(tasks)

    def start(self, tasks: Sequence[Task]) -> None:
        self.base.start(tasks)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        self.base.add_tasks(tasks)

    def correction(self) -> TokenWeight | None:
        return self.base.correction()

    def adjust(self, plan: StepPlan) -> StepPlan:
        (total, count), self._nll = self._nll, (0.0, 0)
        if total > 0:
            self._first_entropy = self._first_entropy or total / count
            fall = half_cosine((plan.progress - self.anneal_from) / (1 - self.anneal_from))
            target = self._first_entropy * (self.final + (1 - self.final) * fall)
            last, log_size = self._factor * plan.decoding.temperature, math.log(plan.sampler.text.vocabulary_size)
            change = 1 + last * math.log(target * count / total) / (log_size + math.log(log_size))
            self._factor = min(max(self._factor * change, 1 / _MAX_FACTOR), _MAX_FACTOR)
        self._temperature = self._factor * plan.decoding.temperature
        return self.base.adjust(replace(plan, decoding=replace(plan.decoding, temperature=self._temperature)))

    def roll_out(self, plan: StepPlan) -> Rollouts:
        rollouts = self.base.roll_out(plan)
        logprobs = [each.of_sampled(each.logprobs) for group in rollouts.groups for each in group.episodes]
        total, count = self._nll
        self._nll = total - math.fsum(own.sum(dtype=float) for own in logprobs), count + sum(map(len, logprobs))
        return rollouts

    def step_metrics(self) -> Mapping[str, float]:
        return {"rollout/temperature": self._temperature, **self.base.step_metrics()}

    def state_dict(self) -> dict[str, Any]:
        base = self.base.state_dict() if isinstance(self.base, Stateful) else {}
        return {"own": (self._factor, self._first_entropy, self._nll), "base": base}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._factor, self._first_entropy, self._nll = state["own"]
        if isinstance(self.base, Stateful):
            self.base.load_state_dict(state["base"])
