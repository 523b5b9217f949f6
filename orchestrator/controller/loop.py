"""One training step, from drawing tasks to new weights. It knows no method by name.

The step goes on in `update.py`, which takes the optimiser steps through the trainer (`trainer/trainer.py`).
"""

import functools
from dataclasses import replace

import numpy as np

from components.engines.base import Decoding
from components.filters.base import Batch
from components.rollouts.base import StepPlan
from components.rollouts.carrying import wait_for
from components.types import Author, Episode
from components.types.needs import OLD_LOGPROBS, Need
from components.utils.schedules import lr_share
from components.utils.seeds import derive_seed, seed_global_generators
from orchestrator.config.settings import Settings
from orchestrator.controller.metrics import Metrics, cost_metrics, rollout_metrics, staleness_metrics, update_metrics
from orchestrator.controller.rollout_lines import rollout_lines
from orchestrator.controller.runtime import Runtime
from orchestrator.controller.state import CompletedStep, Method, RunState, UnfinishedStep
from orchestrator.controller.update import Updater
from orchestrator.trainer.devices import UPDATING_ADVICE, out_of_memory_advice, peak_memory_gb
from orchestrator.trainer.losses import observe_step

_PROBE_SAMPLES, _PROBE_TOKENS = 4, 8
_GRACE = 5.0
"""Seconds that a stop leaves a method to learn from an update, so that the step can be saved as a whole one."""


class Controller:
    def __init__(self, settings: Settings, method: Method, runtime: Runtime, state: RunState) -> None:
        self.settings, self.method, self.runtime, self.state = settings, method, runtime, state
        self.updater = Updater(settings, method, runtime)
        self._stop, self._stopwatch = runtime.trainer.ranks.stop, runtime.stopwatch

    def step(self) -> CompletedStep:
        """Take the next step, or the rest of one that was saved between two of its updates."""
        state = self.state
        with self._stopwatch.phase("step"):
            if not state.unfinished:
                with self._stop.interruptible():
                    state.unfinished = self.prepare(self.plan(state.completed.step + 1))
            else:
                self.runtime.sampler.make_room_for_update()
            # Turns, tools and scoring of episodes that are carried over go on meanwhile.
            with self._stopwatch.phase("update"):
                self.runtime.sampler.while_rolling_out(self.update)
            completed = self.complete(state.unfinished)
            with self._stopwatch.phase("sync"):
                if self.method.rollout.samples:
                    self.runtime.sync_weights(completed.step)
        completed.metrics |= cost_metrics(completed.metrics, self._stopwatch.take())
        completed.metrics["memory/peak_gb"] = peak_memory_gb(self.runtime.trainer.ranks.device)
        return completed

    def plan(self, step: int) -> StepPlan:
        """What the config asks of a step, before any method has changed it."""
        settings, method, sampling = self.settings, self.method, self.settings.sampling
        return StepPlan(
            step,
            settings.batch.prompts,
            settings.batch.samples,
            Decoding(sampling.max_tokens, sampling.temperature, sampling.top_p, sampling.top_k, reports_support=True),
            derive_seed(settings.seed, "rollout", step),
            method.curriculum.draw,
            self.runtime.sampler,
            self.progress,
            add_tasks=method.tasks.queue,
            propose=method.tasks.propose,
        )

    @property
    def progress(self) -> float:
        """The share of the run that is done. At 1 it ends."""
        completed = self.state.completed
        return self.settings.progress(completed.step, completed.total_tokens)

    def prepare(self, plan: StepPlan) -> UnfinishedStep:
        """All of a step that comes before its first optimiser step. A stop drops it."""
        method, sampler = self.method, self.runtime.sampler
        seed_global_generators(self.settings.seed, "step", plan.step, 0)
        sampler.take_probe_tokens()  # Those of an evaluation are no part of the step.
        # 1. The curriculum, the rollout strategy and guidance may each change what is sampled.
        plan = method.guidance.adjust(method.rollout.adjust(method.curriculum.adjust(plan)))
        # 2. Draw tasks, sample, score, shape and filter, in as many rounds as the filters ask for.
        batch = method.selection.collect(functools.partial(method.guidance.roll_out, method.rollout), plan)
        for component in method.model_trainers:
            further = component.auxiliary_batches(batch.sampled, batch.kept, sampler)
            batch = replace(batch, auxiliary=[*batch.auxiliary, *further])
        if method.algo.needs(Need.GREEDY):
            method.selection.add_greedy(batch, plan)
        reported = {name: value for each in method.samplers for name, value in each.step_metrics().items()}
        if method.rollout.lags and batch.sampled:
            reported |= staleness_metrics(batch.sampled, plan.step) | {"policy/gap": self._fresh_gap(batch, plan)}
        # 3. Advantages, and the samples of each optimiser step.
        with self._stopwatch.phase("save"):
            self.runtime.trainer.wait_for_save()
        with self._stopwatch.phase("update"), out_of_memory_advice("updating", UPDATING_ADVICE):
            sampler.make_room_for_update()
            advantages = self.updater.advantages(batch.kept)
            updates = self.updater.split(batch.kept, advantages, batch.auxiliary, plan.step)
        # 4. What the episodes have shown goes back to the curriculum, and new tasks join the others.
        method.curriculum.observe(batch.sampled, batch.of_sampled(advantages))
        method.tasks.admit_queued()
        probe_tokens, has_filters = sampler.take_probe_tokens(), bool(method.selection.filters)
        metrics = rollout_metrics(batch, advantages, probe_tokens, has_filters, method.algo.trains_policy(plan.step))
        of_tasks, proposals = method.tasks.take_proposals(plan.step)
        logged = rollout_lines(plan.step, batch, advantages, self.settings.log, self.runtime.trainer.text_of)
        metrics = {**metrics, **of_tasks, **reported}
        return UnfinishedStep(
            plan.step, batch.sampled, metrics, plan.lr_factor, updates, method.snapshot(), (), logged, proposals
        )

    def update(self) -> None:
        """5. The optimiser steps. The state follows each, so that a stop between two of them loses neither."""
        with out_of_memory_advice("updating", UPDATING_ADVICE):
            while (step := self.state.unfinished) and step.updates:
                result = self.updater.take(step.updates[0], step.step, self._lr_scale(step))
                self.state.unfinished = replace(
                    step,
                    updates=step.updates[1:],
                    results=[*step.results, result],
                    states=step.states | self.method.snapshot("algo."),
                )

    def complete(self, step: UnfinishedStep) -> CompletedStep:
        """6. The algorithm and guidance adapt to the update's metrics, and the step counts as done."""
        method = self.method
        update = update_metrics(step.results) | {"optim/lr": self.settings.optim.lr * self._lr_scale(step)}
        if step.results and method.algo.beta:
            update["policy/beta"] = method.algo.kl_weight
        episodes = 0 if update.get("optim/skipped") else sum(result.episodes for result in step.results)
        with self._stop.interruptible(grace=_GRACE):
            observe_step(method.algorithms, update, episodes)
            method.guidance.observe(update)
            states = step.states | method.snapshot("algo.", "guidance")
        metrics: Metrics = {**step.metrics, **update}
        if "policy/gap" in step.metrics:  # The update's own gap also holds how far the policy has moved since.
            metrics |= {"policy/gap": step.metrics["policy/gap"], "policy/drift": update.get("policy/gap")}
        metrics["tokens/total"] = self.state.completed.total_tokens + (metrics["tokens/generated"] or 0)
        self.runtime.trainer.end_step(step.step, update, episodes)
        self.state.completed, self.state.unfinished = (
            CompletedStep(step.step, metrics, states, step.groups, step.rollouts, step.proposals),
            None,
        )
        return self.state.completed

    def _lr_scale(self, step: UnfinishedStep) -> float:
        optim = self.settings.optim
        return step.lr_factor * lr_share(
            step.step, self.settings.steps, optim.warmup, optim.schedule, optim.final_lr_share
        )

    def _fresh_gap(self, batch: Batch, plan: StepPlan) -> float | None:
        """Old tokens differ from the trainer's even if the engine has every update, so a few new ones are compared.

        They are sampled outside any environment, whose tools the step would have to wait for.
        """
        sampler = self.runtime.sampler.single_turn
        if not (first := next((each for group in batch.sampled for each in group.episodes if each.length), None)):
            return None
        episodes = [Episode(first.task, derive_seed(plan.seed, "probe", index)) for index in range(_PROBE_SAMPLES)]
        for episode in episodes:
            episode.append(first.token_ids[: first.response_start], Author.PROMPT)
        sampler.start(episodes, replace(plan.decoding, max_tokens=min(_PROBE_TOKENS, plan.decoding.max_tokens)))
        wait_for(episodes, sampler)
        sampler.measure(episodes, [OLD_LOGPROBS])
        gaps = [np.abs(each.measured[OLD_LOGPROBS] - each.of_sampled(each.logprobs)) for each in episodes]
        return float(np.concatenate(gaps).mean())
