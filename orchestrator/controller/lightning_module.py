"""The controller as a `LightningModule`, so that Lightning runs its loop and calls the user's callbacks.

What callbacks do (their state, their metrics and a request to stop) joins the run's state only when a step's or an
evaluation's hooks have all returned. A stop or an error in between leaves a state from which a resume is exact.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, cast

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.trainer.states import RunningStage

from components.errors import ConfigError, DataError, RunError, did_you_mean
from components.types import POLICY, Task
from components.utils.schedules import lr_share
from orchestrator.config.callbacks import early_stoppers
from orchestrator.config.job import Job
from orchestrator.controller.between_steps import PREFIXES, BetweenSteps
from orchestrator.controller.callbacks.early_end import EarlyEnd
from orchestrator.controller.callbacks.logger_view import LoggerView, RunFolderLogger
from orchestrator.controller.callbacks.metrics import CallbackMetrics
from orchestrator.controller.callbacks.trainer import StepTrainer, quiet_lightning
from orchestrator.controller.loggers.feed import LoggerFeed
from orchestrator.controller.loop import Controller
from orchestrator.controller.metrics import Metrics
from orchestrator.controller.savable import require_savable
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder

_GRACE = 5.0
"""Seconds that a stop leaves a callback's hook to return by itself."""


def fit(
    job: Job, controller: Controller, between_steps: BetweenSteps, folder: RunFolder, feeds: Sequence[LoggerFeed]
) -> None:
    """Take the run's remaining steps."""
    metrics = CallbackMetrics(folder)
    module = TrainingModule(job.callbacks, controller, between_steps, folder, metrics)
    loggers: list[Any] = []
    if job.callbacks:
        metrics.restore([*folder.metrics(), controller.state.completed.metrics])
        own = RunFolderLogger(metrics)
        loggers = [LoggerView(feed, own) for feed in feeds] or [own]
    with quiet_lightning():
        callbacks = list(job.callbacks.values())
        trainer = StepTrainer(controller, folder, callbacks, loggers, metrics.latest, module.around_hook)
        trainer.take_remaining_steps(module)


class TrainingModule(LightningModule):
    """The `pl_module` of a callback. Lightning calls each hook here after the callbacks' hooks of the same name."""

    def __init__(
        self,
        callbacks: Mapping[str, Callback],
        controller: Controller,
        between_steps: BetweenSteps,
        folder: RunFolder,
        metrics: CallbackMetrics,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self._callbacks, self._controller, self._between_steps = callbacks, controller, between_steps
        self._folder, self._metrics, self._state = folder, metrics, controller.state
        self._early_end = EarlyEnd(folder, controller.state, controller.settings.steps)
        trainer = controller.runtime.trainer
        self._stop, self._optimiser = trainer.ranks.stop, trainer.optimisers[POLICY].adamw
        if callbacks and not trainer.is_sharded:
            self._modules["model"] = trainer.policy.model  # So that `pl_module.parameters()` yields its weights.

    # What callbacks use.

    @property
    def model(self) -> Any:
        """The Hugging Face model that is being trained, to be read and not changed."""
        if "model" not in self._modules:
            raise RunError(
                "A callback uses pl_module.model, but no rank holds all of a sharded model. Use hardware=ddp."
            )
        return self._modules["model"]

    @property
    def tokenizer(self) -> Any:
        return self._controller.runtime.trainer.text.tokenizer

    @property
    def device(self) -> torch.device:
        return self._controller.runtime.trainer.policy.device

    def log(
        self, name: str, value: Any, prog_bar: bool = False, logger: bool | None = None, *_: Any, **__: Any
    ) -> None:
        """Add a number to this step's metrics. A step has one value for each name, so nothing is reduced."""
        self._metrics.log(name, value, is_written=logger is not False)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """Add training tasks. They join the others when the next rollouts end, and can be drawn from then on."""
        tasks = list(tasks)
        if wrong := [each for each in tasks if not isinstance(each, Task)]:
            raise DataError(f"pl_module.add_tasks takes a list of baton.Task, not of {type(wrong[0]).__name__}.")
        method, completed = self._controller.method, self._state.completed
        method.tasks.queue(tasks)
        completed.states = completed.states | method.snapshot("tasks")

    def train(self, mode: bool = True) -> Self:
        """Dropout stays off, or the trainer's log-probabilities would not be those of the samples."""
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """The trainer owns the gradients."""

    # Lightning's loop.

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._optimiser

    def setup(self, stage: str) -> None:
        self._show_next_learning_rate()
        stoppers = early_stoppers(self._callbacks).values()
        patience = {each: each.patience for each in stoppers}
        for callback in self._callbacks.values():
            if saved := self._state.callbacks.get(callback.state_key):
                with self._step_trainer.guarded(callback, "load_state_dict"):
                    callback.load_state_dict(copy.deepcopy(saved))
        for stopper in stoppers:  # Its state includes the patience, which the user may have changed for the resume.
            stopper.patience = patience[stopper]

    def on_fit_start(self) -> None:
        self.trainer.should_stop = False  # A request has been noted, and Lightning would skip `on_train_start`.

    def on_train_start(self) -> None:
        self._step_trainer.skip_completed_steps()
        if self._state.unfinished:
            self.trainer.should_stop = False
        else:
            self._commit()
            self._close_step()

    def on_train_epoch_start(self) -> None:
        self.trainer.should_stop = False  # A request has been noted, and ends the run after the next step.

    def training_step(self, step: int) -> dict[str, Any]:
        """Returns the `outputs` of the callbacks' `on_train_batch_end`."""
        completed = self._controller.step()
        self._between_steps.check_step()
        if not self._callbacks:
            return {}
        self._metrics.add_own(completed.metrics)
        episodes = [episode for group in completed.groups for episode in group.episodes]
        outputs = {"step": step, "metrics": dict(completed.metrics), "groups": completed.groups, "episodes": episodes}
        return outputs | {"loss": torch.tensor(completed.metrics.get("optim/loss") or 0.0)}

    def on_train_batch_end(self, *arguments: Any) -> None:
        self._commit()
        self._close_step()

    def teardown(self, stage: str) -> None:
        if logged := self._metrics.take_logged():  # In hooks such as `on_train_end`.
            self._between_steps.add_to_last_line(logged)

    @contextmanager
    def around_hook(self, callback: Callback) -> Iterator[None]:
        """Let a stop interrupt one of the callback's hooks, and afterwards see what the hook has done."""
        rates, was_stopping = self._learning_rates(), self.trainer.should_stop
        policy = self._controller.runtime.trainer.policy
        with self._stop.interruptible(grace=_GRACE):
            yield
        if self.trainer.should_stop and not was_stopping:
            self._early_end.request(callback)
        if self._learning_rates() != rates:
            raise RunError(
                f"{type(callback).__name__} changed the learning rate, which Baton sets anew for each optimiser step. "
                "Set optim.lr, optim.warmup and optim.schedule instead."
            )
        if policy.model.training:
            policy.eval()

    @property
    def _step_trainer(self) -> StepTrainer:
        return cast(StepTrainer, self.trainer)

    def _close_step(self) -> None:
        self._between_steps.close_step(self._evaluate)
        self.trainer.should_stop = self._between_steps.is_finished
        self._show_next_learning_rate()

    def _evaluate(self, split: str, measure: Callable[[], Metrics]) -> None:
        """Run an evaluation between its hooks, as one batch. That of the starting model is the sanity check."""
        state, trainer = self._state, self._step_trainer
        step = state.completed.step
        if not self._callbacks or state.evaluated.get(split) == step:
            state.completed.metrics |= measure()
            return
        trainer.state.stage = RunningStage.VALIDATING if split == "validation" else RunningStage.TESTING
        if step == 0:
            trainer.state.stage = RunningStage.SANITY_CHECKING
            trainer.call_callbacks("on_sanity_check_start")
        trainer.call_callbacks(f"on_{split}_start")
        trainer.call_callbacks(f"on_{split}_epoch_start")
        trainer.call_callbacks(f"on_{split}_batch_start", step, 0)
        self._metrics.add_own(measured := measure())
        line = state.completed.metrics | measured
        outputs = {
            "step": step,
            "metrics": {name: value for name, value in line.items() if name.startswith(f"{PREFIXES[split]}/")},
            "problems": list(read_lines(self._folder.eval_file(split, step))),
        }
        trainer.call_callbacks(f"on_{split}_batch_end", outputs, step, 0)
        trainer.call_callbacks(f"on_{split}_epoch_end")
        trainer.call_callbacks(f"on_{split}_end")
        if step == 0:
            trainer.call_callbacks("on_sanity_check_end")
            self._refuse_unknown_monitors()
        trainer.state.stage = RunningStage.TRAINING
        self._commit()
        state.completed.metrics |= measured
        state.evaluated = state.evaluated | {split: step}

    def _commit(self) -> None:
        """Make what the callbacks have done part of the run's state, which a checkpoint holds."""
        states = {}
        for name, callback in self._callbacks.items():
            with self._step_trainer.guarded(callback, "state_dict"):
                own = callback.state_dict()
            if own:
                require_savable({f"callbacks.{name}": own})
                states[callback.state_key] = copy.deepcopy(own)
        self._state.callbacks = states
        self._state.completed.metrics |= self._metrics.take_logged()
        if self._controller.progress < 1:
            self._early_end.decide()

    def _refuse_unknown_monitors(self) -> None:
        """The first evaluation shows which metrics there are, unless another callback logs more of them later."""
        stoppers, known = early_stoppers(self._callbacks), self._metrics.latest
        if len(stoppers) < len(self._callbacks):
            return
        for name, stopper in stoppers.items():
            if stopper.strict and stopper.monitor.startswith("eval/") and stopper.monitor not in known:
                advice = did_you_mean(stopper.monitor, [each for each in known if each.startswith("eval/")])
                raise ConfigError(f"callbacks.{name}.monitor is {stopper.monitor}, which no evaluation gives. {advice}")

    def _learning_rates(self) -> list[float]:
        return [group["lr"] for group in self._optimiser.param_groups]

    def _show_next_learning_rate(self) -> None:
        """`LearningRateMonitor` reads the optimiser before a step, when it would still hold the last step's rate."""
        settings, optim = self._controller.settings, self._controller.settings.optim
        step = min(self._state.completed.step + 1, settings.steps)
        for group in self._optimiser.param_groups:
            group["lr"] = optim.lr * lr_share(step, settings.steps, optim.warmup, optim.schedule, optim.final_lr_share)
