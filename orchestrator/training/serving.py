"""Keeps the engine on the weights that are being trained."""

from dataclasses import replace

from components.engines.native.engine import NativeEngine
from components.engines.spec import Native
from components.rollouts.base import GroupRequest, StepPlan
from components.types import Episode, Task
from components.utils.seeds import derive_seed
from orchestrator.training.parts import Parts

_PROBE_SAMPLES, _PROBE_TOKENS = 4, 8


class Serving:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._served: int | None = None
        self._twin: NativeEngine | None = None

    def sync(self, step: int) -> None:
        """Give the engine the weights as they are after that step. An offline run does so only to evaluate."""
        if self._served != step:
            self._parts.engine.sync(self._parts.policy, version=step)
            self._served = step

    def native(self, step: int) -> NativeEngine:
        """For what needs the logits. Beside vLLM, which keeps them to itself, it is a second engine."""
        parts = self._parts
        if isinstance(parts.engine, NativeEngine):
            return parts.engine
        self._twin = self._twin or Native().start(parts.policy, parts.device, parts.stop_tokens)
        self._twin.sync(parts.policy, version=step)
        return self._twin

    def probe(self, task: Task, plan: StepPlan) -> list[Episode]:
        """A few tokens from the weights that the engine serves now."""
        decoding = replace(plan.decoding, max_tokens=min(_PROBE_TOKENS, plan.decoding.max_tokens))
        seeds = [derive_seed(plan.seed, "probe", index) for index in range(_PROBE_SAMPLES)]
        (group,) = self._parts.sampler.open([GroupRequest(task, seeds, decoding)])
        self._parts.sampler.generate(group.episodes, decoding)
        return [episode for episode in group.episodes if episode.length]  # An environment may have crashed.
