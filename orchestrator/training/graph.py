"""The training graph. `training_step` is one whole step, and it knows no method by name."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace

import torch
from lightning.pytorch import LightningModule

from components.advantages.base import Advantages
from components.engines.base import Decoding
from components.filters.base import Batch
from components.rollouts.base import StepPlan
from components.types import Episode
from components.types.needs import Key, Need
from components.utils.seeds import derive_seed
from orchestrator.config.job import Job
from orchestrator.training.background import Background
from orchestrator.training.devices import UPDATING_ADVICE, out_of_memory_advice, peak_memory_gb
from orchestrator.training.metrics import Metrics, batch_metrics, cost_metrics, filter_metrics, staleness_metrics
from orchestrator.training.parts import Parts, seed_global_generators
from orchestrator.training.serving import Serving
from orchestrator.training.state import Completed, ComponentStates
from orchestrator.training.updater import Updater


class TrainingGraph(LightningModule):
    def __init__(self, job: Job, parts: Parts, updater: Updater) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.job, self.parts, self.updater, self.policy = job, parts, updater, parts.policy
        self.saving, self.serving = Background(), Serving(parts)
        parts.sampler.read = self._measure
        parts.sampler.native_engine = lambda: self.serving.native(self.completed.step)
        job.curriculum.start(parts.splits.train, derive_seed(job.seed, "curriculum"))
        for component in (job.guidance, job.rollout, *job.selection.slots().values()):
            component.start(parts.splits.train)
        self.states = ComponentStates(job, parts.scorer, updater.passes.reference_cache)
        self.completed = Completed(0, {"tokens/total": 0}, self.states.snapshot())

    def training_step(self, step: int) -> None:
        job, stopwatch = self.job, self.parts.stopwatch
        seed_global_generators(job.seed, "step", step, self.parts.ranks.rank)
        with stopwatch.phase("step"):
            # 1. What to sample. The curriculum, the rollout strategy and guidance may each change the plan.
            plan = job.guidance.adjust(job.rollout.adjust(job.curriculum.adjust(self.plan(step))))
            # 2. Draw tasks, sample, score, shape and filter, in as many rounds as the filters ask for.
            batch = job.selection.collect(functools.partial(job.guidance.roll_out, job.rollout), plan)
            if job.algo.needs(Need.GREEDY):
                job.selection.add_greedy(batch, plan)
            methods = (job.curriculum, job.rollout, job.guidance, *job.selection.slots().values())
            reported = {name: value for method in methods for name, value in method.metrics().items()}
            discarded = batch.discarded_tokens + self.parts.sampler.probed.pop("tokens", 0)
            batch = replace(batch, metrics={**batch.metrics, **reported}, discarded_tokens=discarded)
            fresh_gap = self._fresh_gap(batch, plan)
            # 3. Advantages, the loss and the optimiser, once a checkpoint has stopped reading the weights.
            with stopwatch.phase("save"):
                self.saving.wait()
            with stopwatch.phase("update"), out_of_memory_advice("updating", UPDATING_ADVICE):
                self.parts.engine.sleep()
                advantages = self.updater.advantages(batch.kept)
                update = self.updater.update(
                    batch.kept, advantages, self.manual_backward, step, batch.auxiliary, plan.lr_factor
                )
            # 4. What was learned goes back to those who choose the next tasks, and the new weights to the engine.
            job.guidance.observe(update)
            job.curriculum.observe(batch.sampled, batch.of_sampled(advantages))
            with stopwatch.phase("sync"):
                if job.rollout.samples:
                    self.serving.sync(step)
        # 5. `Recorder` goes on from here: it checks for faults, evaluates, writes the run folder and saves.
        metrics = self._metrics(plan, batch, advantages, update, fresh_gap)
        self.completed = Completed(step, metrics, self.states.snapshot(), batch.sampled)

    def plan(self, step: int) -> StepPlan:
        job, seed = self.job, derive_seed(self.job.seed, "rollout", step)
        decoding, batch = Decoding(job.sampling.max_tokens, job.sampling.temperature), job.batch
        return StepPlan(
            step, batch.prompts, batch.samples, decoding, seed, job.curriculum.draw, self.parts.sampler, self.progress
        )

    @property
    def progress(self) -> float:
        return self.job.progress(self.completed.step, self.completed.metrics["tokens/total"] or 0)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.updater.learners.optimiser.adamw

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Lightning would drop the gradients as it starts, and the optimisers keep theirs for good."""

    def on_train_start(self) -> None:
        self.parts.ranks.stop.take_signals()  # Lightning has just put in its own handler, which waits for the step.

    def _measure(self, episodes: Sequence[Episode], needs: Collection[Key]) -> None:
        self.saving.wait()  # A moving reference is lent the weights that a checkpoint may still be reading.
        self.updater.passes.measure(episodes, needs)

    def _fresh_gap(self, batch: Batch, plan: StepPlan) -> float | None:
        """Old tokens differ from the trainer's even if the engine has every update, so a few new ones are compared."""
        fresh = self.serving.probe(batch.sampled[0].task, plan) if self.job.rollout.lags and batch.sampled else []
        return self.updater.gap(fresh) if fresh else None

    def _metrics(
        self, plan: StepPlan, batch: Batch, advantages: Advantages, update: dict[str, float], fresh_gap: float | None
    ) -> Metrics:
        metrics = batch_metrics(batch, advantages) | update
        if self.job.selection.filters and batch.rounds:
            metrics |= filter_metrics(batch)
        if self.job.rollout.lags and batch.sampled:
            metrics |= staleness_metrics(batch.sampled, plan.step)
            metrics |= {"policy/drift": update.get("policy/gap"), "policy/gap": fresh_gap}
        costs = cost_metrics(metrics, self.completed.metrics, self.parts.stopwatch.take())
        return metrics | costs | {"memory/peak_gb": peak_memory_gb(self.policy.device)}
