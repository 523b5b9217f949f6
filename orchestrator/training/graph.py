"""The training graph. `training_step` is one whole step, and it knows no method by name."""

import copy
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from lightning.pytorch import LightningModule

from components.engines.base import Decoding
from components.engines.native import NativeEngine
from components.engines.spec import Native
from components.needs import Key, Need
from components.rollouts.base import Order, StepPlan, sampled_groups
from components.seeds import derive_seed
from components.types import Episode, Group, Stateful, Task
from orchestrator.config.job import Job
from orchestrator.training.background import Background
from orchestrator.training.devices import out_of_memory_advice, peak_memory_gb
from orchestrator.training.metrics import Metrics, batch_metrics, filter_metrics, staleness_metrics
from orchestrator.training.parts import Parts, seed_global_generators
from orchestrator.training.updater import Updater

_PROBE_SAMPLES, _PROBE_TOKENS = 4, 8
_MEMORY_ADVICE = (
    "Lower batch.max_tokens, which never changes the result. If that is not enough, set "
    "model.gradient_checkpointing=true, model.lora.rank=16 or hardware=fsdp."
)


@dataclass
class Completed:
    """The last step that ran to its end: what a checkpoint holds, even if the next step is under way."""

    step: int
    metrics: Metrics
    states: dict[str, dict[str, Any]]
    groups: list[Group] = field(default_factory=list)


class TrainingGraph(LightningModule):
    def __init__(self, job: Job, parts: Parts, updater: Updater) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.job, self.parts, self.updater = job, parts, updater
        self.policy = parts.policy
        self.saving = Background()
        parts.sampler.read, parts.sampler.native_engine = self._measure, self._native_engine
        self._served: int | None = None
        self._twin: NativeEngine | None = None
        tasks = parts.splits.train
        job.curriculum.start(tasks, derive_seed(job.seed, "curriculum"))
        for component in (job.guidance, job.rollout, *job.selection.slots().values()):
            component.start(tasks)
        components: dict[str, object] = {"curriculum": job.curriculum, "guidance": job.guidance, "rollout": job.rollout}
        components |= {f"algo.{name}": slot for name, slot in job.algo.slots().items()}
        components |= {**parts.scorer.rewards, **job.selection.slots(), "reference": updater.passes.reference_cache}
        self._stateful = {name: item for name, item in components.items() if isinstance(item, Stateful)}
        self.completed = Completed(0, {"tokens/total": 0}, self._states())

    @property
    def progress(self) -> float:
        return self.job.progress(self.completed.step, self.completed.metrics["tokens/total"] or 0)

    def training_step(self, step: int) -> None:
        job, parts, watch = self.job, self.parts, self.parts.watch
        seed_global_generators(job.seed, "step", step, parts.ranks.rank)
        with watch.phase("step"):
            plan = job.guidance.adjust(job.rollout.adjust(job.curriculum.adjust(self._plan(step))))
            batch = job.selection.collect(functools.partial(job.guidance.roll_out, job.rollout), plan)
            lessons = plan.ledger.lessons
            if job.algo.needs(Need.GREEDY):
                job.selection.add_greedy([*batch.kept, *sampled_groups(lessons)], plan)
            probed = self._probe(batch.sampled[0].task, plan) if job.rollout.lags and batch.sampled else {}
            with watch.phase("save"):
                self.saving.wait()
            with watch.phase("update"), out_of_memory_advice("updating", _MEMORY_ADVICE):
                parts.engine.sleep()
                advantages = self.updater.advantages(batch.kept)
                update = self.updater.update(
                    batch.kept, advantages, self.manual_backward, step, lessons, plan.lr_factor
                )
            job.guidance.observe(update)
            job.curriculum.observe(batch.sampled, batch.of_sampled(advantages))
            with watch.phase("sync"):
                if job.rollout.samples:
                    self.serve(step)
        metrics = batch_metrics(batch, advantages, plan.ledger) | update
        metrics |= filter_metrics(batch) if job.selection.filters and batch.rounds else {}
        if probed:
            metrics |= staleness_metrics(batch.sampled, step) | {"policy/drift": update.get("policy/gap")} | probed
        self.completed = Completed(step, metrics | self._costs(metrics), self._states(), batch.sampled)

    def serve(self, step: int) -> None:
        """Give the engine the weights as they are after that step. An offline run does so only to evaluate."""
        if self._served != step:
            self.parts.engine.sync(self.policy, version=step)
            self._served = step

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.updater.learners.optimiser.adamw

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Lightning would drop the gradients as it starts, and the optimisers keep theirs for good."""

    def on_train_start(self) -> None:
        self.parts.ranks.stop.take_signals()  # Lightning has just put in its own handler, which waits for the step.

    def restore(self, completed: Completed) -> None:
        """Put every component back as it was at the end of that step."""
        self.completed = completed
        for name, component in self._stateful.items():
            component.load_state_dict(copy.deepcopy(completed.states[name]))

    def undo_evaluation(self) -> None:
        """It may have changed a reward's or an estimator's state, and training must not feel that."""
        for name in (name for name in self._stateful if name in self.parts.scorer.rewards or name.startswith("algo.")):
            self._stateful[name].load_state_dict(copy.deepcopy(self.completed.states[name]))

    def _plan(self, step: int) -> StepPlan:
        job, seed = self.job, derive_seed(self.job.seed, "rollout", step)
        decoding, batch = Decoding(job.sampling.max_tokens, job.sampling.temperature), job.batch
        return StepPlan(
            step, batch.prompts, batch.samples, decoding, seed, job.curriculum.draw, self.parts.sampler, self.progress
        )

    def _measure(self, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
        self.saving.wait()  # A moving reference is lent the weights that a checkpoint may still be reading.
        self.updater.passes.measure(episodes, needs)

    def _native_engine(self) -> NativeEngine:
        if isinstance(self.parts.engine, NativeEngine):
            return self.parts.engine
        self._twin = self._twin or Native().start(self.policy, self.parts.device, self.parts.stop_tokens)
        self._twin.sync(self.policy, version=self.completed.step)
        return self._twin

    def _probe(self, task: Task, plan: StepPlan) -> Metrics:
        """The gap on a few fresh tokens. Old ones differ from the trainer's even if the engine has every update."""
        sampler = self.parts.sampler
        decoding = replace(plan.decoding, max_tokens=min(_PROBE_TOKENS, plan.decoding.max_tokens))
        seeds = [derive_seed(plan.seed, "probe", index) for index in range(_PROBE_SAMPLES)]
        (group,) = sampler.open([Order(task, seeds, decoding)])
        sampler.generate(group.episodes, decoding)
        return {"policy/gap": self.updater.gap(group.episodes)}

    def _states(self) -> dict[str, dict[str, Any]]:
        return {name: copy.deepcopy(component.state_dict()) for name, component in self._stateful.items()}

    def _costs(self, metrics: Metrics) -> Metrics:
        times, tokens = self.parts.watch.take(), metrics["tokens/generated"] or 0
        return {
            **times,
            "tokens/total": (self.completed.metrics["tokens/total"] or 0) + tokens,
            "tokens/per_second": tokens / times["time/step"],
            "memory/peak_gb": peak_memory_gb(self.policy.device),
        }
