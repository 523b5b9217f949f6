"""The controller as a `LightningModule`, so that Lightning runs its loop and calls the user's callbacks.

This `Trainer` has one process and makes no collective call. The ranks are the business of `orchestrator.trainer`.
"""

import copy
import itertools
import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import SingleDeviceStrategy

from components.types import POLICY, Task
from orchestrator.config.job import Job
from orchestrator.controller.between_steps import BetweenSteps
from orchestrator.controller.loop import Controller
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.stopping.stop import Stopped


class TrainingModule(LightningModule):
    """A batch is a step's number. The outputs that a callback gets are that step's metrics and episodes."""

    def __init__(self, controller: Controller, between_steps: BetweenSteps) -> None:
        super().__init__()
        self.automatic_optimization = False
        self._controller, self._between_steps, self._state = controller, between_steps, controller.state
        self._stop = controller.runtime.trainer.ranks.stop

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """Add training tasks, which can be drawn from the step after the next on."""
        pool = self._controller.method.tasks
        pool.queue(tasks)
        self._state.completed.states |= self._controller.method.snapshot("tasks")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._controller.runtime.trainer.optimisers[POLICY].adamw

    def on_train_start(self) -> None:
        self._stop.take_signals()  # Lightning has just put in its own handler, which waits for the step.
        if not self._state.unfinished:
            self._close_step()

    def training_step(self, step: int) -> dict[str, Any]:
        completed = self._controller.step()
        self._between_steps.check_step()
        episodes = [episode for group in completed.groups for episode in group.episodes]
        return {"step": step, "metrics": dict(completed.metrics), "groups": completed.groups, "episodes": episodes}

    def on_train_batch_end(self, *arguments: Any) -> None:
        """Lightning calls this after the callbacks' hooks of the same name."""
        self._note_callbacks()
        self._close_step()

    def _close_step(self) -> None:
        self._between_steps.close_step(after_validation=self._note_callbacks)
        self.trainer.should_stop = self._between_steps.is_finished

    def _note_callbacks(self) -> None:
        state = self._state
        state.callbacks = {each.state_key: copy.deepcopy(each.state_dict()) for each in self.trainer.callbacks}  # type: ignore[attr-defined]
        if self.trainer.should_stop and not self._between_steps.is_finished:
            state.ended_early = (
                self._controller.settings.steps,
                f"a callback ended it after step {state.completed.step}",
            )


class _InPlace(SingleDeviceStrategy):
    """The trainer has placed the weights and the optimiser's state, which under offload rest in main memory."""

    def setup(self, trainer: Trainer) -> None:
        self.setup_optimizers(trainer)
        self.setup_precision_plugin()

    def teardown(self) -> None:
        """Nothing is moved, since a stop saves after `fit`."""


def fit(job: Job, controller: Controller, between_steps: BetweenSteps, folder: RunFolder) -> None:
    """Take the run's remaining steps."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = Trainer(
            accelerator="cpu",
            devices=1,
            strategy=_InPlace("cpu"),
            plugins=[LightningEnvironment()],  # Named, or Lightning would detect SLURM and take over its signals.
            callbacks=list(job.callbacks.values()),
            default_root_dir=folder.path,
            max_epochs=1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
        )
        epoch_loop: Any = trainer.fit_loop.epoch_loop
        epoch_loop.advance = _without_silent_ends(epoch_loop.advance, controller)
        steps = itertools.count(controller.state.completed.step + 1)
        trainer.fit(TrainingModule(controller, between_steps), train_dataloaders=steps)


def _without_silent_ends(advance: Callable[..., None], controller: Controller) -> Callable[..., None]:
    """Lightning takes any `StopIteration` for the end of the data, and exits the process at a `KeyboardInterrupt`."""

    def guarded(*arguments: Any) -> None:
        try:
            advance(*arguments)
        except StopIteration as error:
            raise RuntimeError("StopIteration was raised during a step, as by `next` on an empty iterator") from error
        except KeyboardInterrupt:
            controller.runtime.trainer.ranks.stop.request(Status.STOPPED, "interrupted by Ctrl-C")
            raise Stopped from None

    return guarded
