"""What follows each step: evaluate, write the run folder, check for faults, save."""

import itertools
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from components.types import Source
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.files import append_lines, drop_lines_from, flush_to_disk
from orchestrator.runs.folder import RunFolder
from orchestrator.training import saving
from orchestrator.training.conversation import conversation
from orchestrator.training.display import Display
from orchestrator.training.evaluation import eval_metrics, evaluate
from orchestrator.training.graph import TrainingGraph
from orchestrator.training.guard import BFLOAT16_GAP, FLOAT32_GAP, Guard
from orchestrator.training.metrics import Metrics
from orchestrator.training.sparsity import sample_weights, update_sparsity

_BEST_BY = "eval/pass_at_1"
_TREND = ("step", "reward/mean", "reward/unshaped", "watch/mean", "train/accuracy")


class Recorder(Callback):
    def __init__(self, graph: TrainingGraph, folder: RunFolder, display: Display, checkpoint: Path | None) -> None:
        self._graph, self._folder, self._display = graph, folder, display
        self._job, self._ranks = graph.job, graph.parts.ranks
        self._checkpoints = Checkpoints(folder)
        self._logs = (folder.metrics_file, folder.rollouts_file, folder.history_file)
        usual_gap = FLOAT32_GAP if graph.policy.dtype == torch.float32 else BFLOAT16_GAP
        self._guard = Guard(self._job, self._job.guard.max_gap or usual_gap, display.warn)
        if checkpoint:
            extra = saving.load(graph, checkpoint)
            self._guard.streaks, self._start_weights = extra["streaks"], extra["start_weights"]
        else:
            self._start_weights = sample_weights(graph.policy)
        self._saved_step = self._checked_step = graph.completed.step
        self._progress = graph.parts.sampler.progress
        self._progress.step, self._progress.steps = graph.completed.step, self._job.steps
        self._progress.steps_per_epoch = len(graph.parts.splits.train) / self._job.batch.prompts
        lines = self._ranks.from_leader(self._rewind)
        self._scores = {line["step"]: line[_BEST_BY] for line in lines if line["step"] and line.get(_BEST_BY)}
        if lines and lines[-1]["step"] == self._saved_step:
            graph.completed.metrics = lines[-1]
        self._trend = [_of_trend(line) for line in lines]
        self._hacked = self._ranks.from_leader(lambda: folder.record().get("reward_hacking"))

    def on_train_batch_end(self, trainer: Trainer, *arguments: Any) -> None:
        self.close_step()
        trainer.should_stop = self._graph.progress == 1

    def close_step(self) -> None:
        """Also called for the step that a run starts from, whose evaluation may still be owed."""
        job, completed = self._job, self._graph.completed
        step, last = completed.step, self._graph.progress == 1
        self._progress.step = step
        if self._ranks.leads:
            append_lines(self._folder.rollouts_file, self._rollout_lines())
            append_lines(self._folder.history_file, self._history_lines())
        try:
            if step > self._checked_step:
                self._checked_step = step
                self._guard.check(completed.metrics, completed.groups)
                self._watch_for_hacking()
            if job.eval.every and (step % job.eval.every == 0 or last):
                self._evaluate("validation", "eval")
            if job.eval.test and last:
                self._evaluate("test", "test")
        finally:
            for name, tokens in self._graph.parts.sampler.take_spent().items():
                completed.metrics[name] = (completed.metrics.get(name) or 0) + tokens
            if self._ranks.leads:
                append_lines(self._folder.metrics_file, [{"step": step} | completed.metrics])
        self._display.step(step, completed.metrics)
        if last or (job.checkpoint.every and step % job.checkpoint.every == 0) or step == self._best_step():
            self.save(wait=last or not job.fast_path.background_saving)
        if last:
            sparsity = update_sparsity(self._start_weights, sample_weights(self._graph.policy))
            self._ranks.from_leader(lambda: self._folder.update(update_sparsity=sparsity))

    def save(self, *, wait: bool = True) -> None:
        """Save the last completed step, unless that has been done, and then apply the retention rule."""
        graph, step = self._graph, self._graph.completed.step
        best, write = self._best_step(), None
        with graph.parts.stopwatch.phase("save"):
            if step > self._saved_step:
                self._display.activity("saving")
                extra = {"streaks": self._guard.streaks, "start_weights": self._start_weights}
                write, self._saved_step = saving.prepare(graph, self._checkpoints, extra), step
            graph.saving.start(lambda: self._write_and_prune(write, best or step))
            if wait:
                graph.saving.wait()

    def _write_and_prune(self, write: Callable[[], None] | None, kept: int) -> None:
        if write:
            for file in self._logs if self._ranks.leads else ():
                flush_to_disk(file)
            write()
        if self._ranks.leads:
            self._checkpoints.keep_only({*self._checkpoints.steps()[-self._job.checkpoint.keep_last :], kept})

    def _watch_for_hacking(self) -> None:
        completed = self._graph.completed
        self._trend.append(_of_trend({"step": completed.step} | completed.metrics))
        if self._ranks.leads and not self._hacked and (found := self._guard.hacking(self._trend)):
            self._hacked = found
            self._folder.update(reward_hacking=found)

    def _best_step(self) -> int | None:
        if not self._job.checkpoint.keep_best:
            return None
        return max(self._scores, key=lambda step: (self._scores[step], -step), default=None)

    def _evaluate(self, split: str, prefix: str) -> None:
        graph, completed = self._graph, self._graph.completed
        tasks = getattr(graph.parts.splits, split)[: self._job.eval.problems]
        if not tasks or completed.metrics.keys() & {f"{prefix}/length", f"{prefix}/loss"}:
            return
        self._display.activity("evaluating")
        start, job = time.perf_counter(), self._job
        held_out = job.rollout.given(tasks, graph.parts.sampler)
        assessed = {}
        if held_out:
            graph.saving.wait()
            assessed = {f"{prefix}/{name}": value for name, value in graph.updater.assess(held_out).items()}
            graph.states.undo_evaluation(completed.states)
        if job.evaluates_by_generating(tasks):
            graph.serving.sync(completed.step)
            problems = evaluate(job, graph.parts, self._folder, split, completed.step, tasks)
            graph.states.undo_evaluation(completed.states)
            completed.metrics |= eval_metrics(prefix, problems, job.eval.samples)
        completed.metrics |= assessed
        completed.metrics["time/eval"] = (completed.metrics.get("time/eval") or 0) + time.perf_counter() - start
        if completed.step and (score := completed.metrics.get(_BEST_BY)):
            self._scores[completed.step] = score

    def _rollout_lines(self) -> list[dict[str, Any]]:
        completed = self._graph.completed
        episodes = (episode for group in completed.groups for episode in group.episodes)
        return [
            {
                "step": completed.step,
                "task_id": episode.task.id,
                "prompt": episode.task.prompt_text,
                "response": episode.response,
                "reward": episode.score.reward,
                "correct": episode.score.correct,
                "stop_reason": episode.stop_reason,
            }
            | ({"aid": "demonstration" if episode.source == Source.GIVEN else "hint"} if episode.aided else {})
            | ({"notes": dict(episode.score.notes)} if episode.score.notes else {})
            | conversation(episode)
            for episode in itertools.islice(episodes, self._job.log.rollouts)
        ]

    def _history_lines(self) -> list[dict[str, Any]]:
        """One for each task that was tried without help."""
        completed = self._graph.completed
        lines: dict[str, dict[str, Any]] = {}
        for group in (group for group in completed.groups if group.attempts):
            about = {"step": completed.step, "task_id": group.task.id, "category": group.task.category}
            line = lines.setdefault(group.task.id, about | {"attempts": 0, "correct": 0})
            line |= {
                "attempts": line["attempts"] + len(group.attempts),
                "correct": line["correct"] + sum(group.attempts),
            }
        return list(lines.values())

    def _rewind(self) -> list[dict[str, Any]]:
        """Take back what was written after the checkpoint. Returns the metrics up to it."""
        folder, step = self._folder, self._saved_step
        lines = [line for line in folder.metrics() if line["step"] <= step]
        drop_lines_from(folder.metrics_file, step)
        drop_lines_from(folder.rollouts_file, step + 1)
        drop_lines_from(folder.history_file, step + 1)
        for path in folder.path.glob("evals/*_[0-9]*"):
            if path.suffix in (".jsonl", ".pieces") and int(path.stem.rpartition("_")[2]) > step:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        return lines


def _of_trend(line: Metrics) -> Metrics:
    return {name: line[name] for name in _TREND if name in line}
