"""What follows each step: the run folder's logs, health checks, evaluation and checkpoints."""

import functools
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from components.errors import Diverged
from orchestrator.config.job import Job
from orchestrator.controller.display import Display
from orchestrator.controller.evaluation import eval_metrics, evaluate, evaluate_set
from orchestrator.controller.health import BFLOAT16_GAP, FLOAT32_GAP, HealthChecks
from orchestrator.controller.loop import Controller
from orchestrator.controller.metrics import Metrics
from orchestrator.controller.recorder import Recorder
from orchestrator.controller.saving import Saver
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer.sparsity import update_sparsity

_BEST_BY = "eval/pass_at_1"
PREFIXES = {"validation": "eval", "test": "test"}
"""What the names of each split's metrics begin with."""


class BetweenSteps:
    def __init__(self, job: Job, controller: Controller, saver: Saver, folder: RunFolder, display: Display) -> None:
        """This is the first to change what a resumed run has in its folder."""
        self._job, self._controller, self._saver, self._folder, self._display = job, controller, saver, folder, display
        self._settings, self._runtime, self._state = controller.settings, controller.runtime, controller.state
        self._recorder = Recorder(folder)
        completed = self._state.completed
        lines = self._recorder.rewind(completed.step, keeps_its_line=self._state.unfinished is not None)
        if lines and lines[-1]["step"] == completed.step:
            completed.metrics = lines[-1]
        self._scores = {line["step"]: line[_BEST_BY] for line in lines if line["step"] and line.get(_BEST_BY)}
        usual_gap = FLOAT32_GAP if self._runtime.trainer.policy.dtype == torch.float32 else BFLOAT16_GAP
        self._health = HealthChecks(job, self._settings.guard.max_gap or usual_gap, display.warn, folder, lines)
        self._episodes_written = completed.step
        self._tell_progress()

    @property
    def is_finished(self) -> bool:
        """Whether the last step has been taken, or a callback has ended the run and `steps` is still as it was then."""
        ended_early = self._state.ended_early
        return self._controller.progress == 1 or bool(ended_early and ended_early[0] == self._settings.steps)

    def check_step(self) -> None:
        """Record the episodes of the step that has just been taken, and raise if the run has gone wrong."""
        state = self._state
        self._tell_progress()
        self._write_episodes()
        state.streaks, verdict = self._health.check(state.completed, state.streaks)
        if verdict:
            raise verdict

    def close_step(self, run_evaluation: Callable[[str, Callable[[], Metrics]], None]) -> None:
        """Evaluate, write the step's metrics and save. The step that a run starts from may still be owed this.

        `run_evaluation` gets a split and a function that measures it, and adds the results to the step's metrics.
        """
        settings, completed = self._settings, self._state.completed
        step, every = completed.step, settings.eval.every
        splits = self._runtime.splits
        if (splits.validation or splits.sets) and every and (step % every == 0 or self.is_finished):
            run_evaluation("validation", functools.partial(self._evaluate, "validation"))
        if splits.test and settings.eval.test and self.is_finished:  # A callback may have ended the run just now.
            run_evaluation("test", functools.partial(self._evaluate, "test"))
        if step and (score := completed.metrics.get(_BEST_BY)):
            self._scores[step] = score
        self._write_metrics()
        self._display.step(step, completed.metrics)
        every = settings.checkpoint.every
        if self.is_finished or (every and step % every == 0) or step == self._best_step():
            # An agent that waits for a lock which the save holds would look as if it had made all its calls.
            overlaps = settings.fast_path.background_saving and not self._runtime.sampler.loop.admits_calls_in_rounds
            self._save(wait=self.is_finished or not overlaps)

    def add_to_last_line(self, metrics: Metrics) -> None:
        """For metrics that callbacks log after the last step has been closed."""
        completed = self._state.completed
        completed.metrics |= metrics
        self._recorder.rewind(completed.step, keeps_its_line=False)
        self._recorder.write_metrics(completed)

    def finish(self) -> Path:
        """After the last step. Returns its checkpoint."""
        weights = self._runtime.trainer.sample_weights()[0]
        assert weights is not None
        self._folder.update(update_sparsity=update_sparsity(self._state.start_weights, weights))
        return self._saver.checkpoints.path(self._state.completed.step)

    def save_after(self, error: BaseException | None) -> None:
        """Keep the work of a run that is ending early, unless its weights may be worse than its last checkpoint's."""
        trainer = self._runtime.trainer
        self._write_episodes()
        self._write_metrics()
        if isinstance(error, Diverged) or self._health.doubts_weights(self._state.streaks) or not trainer.can_save:
            return
        self._save(wait=True)

    def _write_episodes(self) -> None:
        if (completed := self._state.completed).step > self._episodes_written:
            self._episodes_written = completed.step
            self._recorder.write_episodes(completed)

    def _write_metrics(self) -> None:
        metrics = self._state.completed.metrics
        for name, tokens in self._runtime.sampler.scoring.take_judge_tokens().items():
            metrics[name] = (metrics.get(name) or 0) + tokens
        self._recorder.write_metrics(self._state.completed)

    def _save(self, *, wait: bool) -> None:
        with self._runtime.stopwatch.phase("save"):
            if not self._saver.is_saved(self._state):
                self._display.activity("saving")
            self._saver.save(self._state, self._best_step(), wait=wait)

    def _tell_progress(self) -> None:
        sampler, settings = self._runtime.sampler, self._settings
        per_epoch = len(self._runtime.splits.train) / settings.batch.prompts
        now = {"step": self._state.completed.step, "steps": settings.steps}
        sampler.state.progress = replace(sampler.progress, steps_per_epoch=per_epoch, **now)

    def _best_step(self) -> int | None:
        if not self._settings.checkpoint.keep_best:
            return None
        return max(self._scores, key=lambda step: (self._scores[step], -step), default=None)

    def _evaluate(self, split: str) -> Metrics:
        """Returns the split's results, or none if the step's metrics have them already."""
        runtime, method, completed = self._runtime, self._controller.method, self._state.completed
        prefix, tasks = PREFIXES[split], getattr(runtime.splits, split)[: self._settings.eval.problems]
        sets = list(runtime.splits.sets) if split == "validation" else []
        if completed.metrics.keys() & {f"{prefix}/length", f"{prefix}/loss", *(f"eval/{name}/length" for name in sets)}:
            return {}
        self._display.activity("evaluating")
        start, found, losses = time.perf_counter(), {}, {}
        with runtime.trainer.ranks.stop.interruptible():
            if held_out := method.rollout.given(tasks, runtime.sampler):
                runtime.trainer.wait_for_save()
                losses = self._controller.updater.held_out_loss(held_out)
                method.undo_evaluation(completed.states)
            if tasks and self._job.evaluates_by_generating(tasks):
                runtime.sync_weights(completed.step)
                problems = evaluate(self._settings, runtime, self._folder, split, completed.step, tasks)
                method.undo_evaluation(completed.states)
                found = eval_metrics(prefix, problems, self._settings.eval.samples)
            for name in sets:
                runtime.sync_weights(completed.step)
                found |= evaluate_set(self._settings, runtime, self._folder, name, completed.step)
                method.undo_evaluation(completed.states)
        seconds = (completed.metrics.get("time/eval") or 0) + time.perf_counter() - start
        return found | {f"{prefix}/{name}": value for name, value in losses.items()} | {"time/eval": seconds}
