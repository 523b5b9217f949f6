"""The Lightning `Trainer` that callbacks are given.

It has one process and makes no collective call. The ranks are the business of `orchestrator.trainer`.
"""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor

from components.errors import RunError
from orchestrator.controller.loop import Controller
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.stopping.stop import Stop, Stopped

AroundHook = Callable[[Callback], AbstractContextManager[None]]


class StepTrainer(Trainer):
    """A run is one epoch, and each of Baton's steps is one batch. A resumed run starts in the middle of that epoch."""

    def __init__(
        self,
        controller: Controller,
        folder: RunFolder,
        callbacks: Sequence[Callback],
        loggers: Sequence[Any],
        metrics: dict[str, Tensor],
        around_hook: AroundHook,
    ) -> None:
        self._controller, self._metrics = controller, metrics
        self._guard = _HookGuard(controller.runtime.trainer.ranks.stop, callbacks, around_hook)
        super().__init__(
            accelerator="cpu",
            devices=1,
            strategy=_InPlace("cpu"),
            plugins=[LightningEnvironment()],  # Named, or Lightning would detect SLURM and take over its signals.
            callbacks=list(callbacks),
            logger=list(loggers),
            profiler=self._guard,
            default_root_dir=folder.path,
            max_epochs=1,
            val_check_interval=controller.settings.eval.every or 1,
            check_val_every_n_epoch=None,  # So `EarlyStopping` checks after each evaluation, not after the epoch.
            log_every_n_steps=1,
            enable_autolog_hparams=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
        )
        # `Stop` owns the signals. Lightning's handler would wait for the end of the step.
        self._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]

    @property
    def global_step(self) -> int:
        return self._controller.state.completed.step

    @property
    def max_steps(self) -> int:
        return self._controller.settings.steps

    @property
    def callback_metrics(self) -> dict[str, Tensor]:
        return self._metrics

    @property
    def logged_metrics(self) -> dict[str, Tensor]:
        return self._metrics

    @property
    def log_dir(self) -> str:
        return self.default_root_dir

    def save_checkpoint(self, *arguments: Any, **options: Any) -> NoReturn:
        raise RunError("A callback called trainer.save_checkpoint, but Baton writes its own. Set checkpoint.every.")

    def take_remaining_steps(self, module: LightningModule) -> None:
        self.fit(module, train_dataloaders=_StepNumbers(self.global_step, self.max_steps))

    def skip_completed_steps(self) -> None:
        """Have `batch_idx` go on from the last completed step. Call this when training starts."""
        loop = self.fit_loop.epoch_loop
        loop.batch_progress.increment_by(self.global_step)
        loop._batches_that_stepped = self.global_step
        loop.restarting = self.global_step > 0

    def call_callbacks(self, hook: str, *arguments: Any) -> None:
        """Call a hook that Lightning's loop does not, since Baton runs its evaluations itself."""
        for callback in self.callbacks:  # type: ignore[attr-defined]
            with self.guarded(callback, hook):
                getattr(callback, hook)(self, self.lightning_module, *arguments)

    def guarded(self, callback: Callback, method: str) -> AbstractContextManager[object]:
        """For a call to one of the callback's methods, which gets the same care as the hooks that Lightning calls."""
        return self._guard.profile(f"[Callback]{callback.state_key}.{method}")


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips and warnings about its `Trainer`, which the user has not set up."""
    with warnings.catch_warnings(), _lightning_log_level(logging.ERROR):
        warnings.filterwarnings("ignore", module="lightning")
        yield


@contextmanager
def _lightning_log_level(level: int) -> Iterator[None]:
    earlier = {log: log.level for log in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))}
    try:
        for log in earlier:
            log.setLevel(level)
        yield
    finally:
        for log, own_level in earlier.items():
            log.setLevel(own_level)


class _HookGuard(PassThroughProfiler):
    """Lightning calls every hook inside its profiler's `profile`, so that is the one place to wrap them all."""

    def __init__(self, stop: Stop, callbacks: Sequence[Callback], around_hook: AroundHook) -> None:
        super().__init__()
        self._stop, self._callbacks, self._around_hook = stop, callbacks, around_hook

    @contextmanager
    def profile(self, action_name: str) -> Iterator[str]:
        owner = action_name.rpartition(".")[0]
        callback = next((each for each in self._callbacks if owner == f"[Callback]{each.state_key}"), None)
        try:
            if callback is None:
                yield action_name
            else:
                # Callbacks such as `EarlyStopping(verbose=True)` print through Lightning's log.
                with _lightning_log_level(logging.INFO), self._around_hook(callback):
                    yield action_name
        except StopIteration as error:  # Lightning would take it for the end of the data.
            message = "StopIteration was raised during a step, as by `next` on an empty iterator"
            raise RuntimeError(message).with_traceback(error.__traceback__) from None
        except KeyboardInterrupt:  # Lightning would exit the process.
            self._stop.request(Status.STOPPED, "interrupted by Ctrl-C")
            raise Stopped from None


class _StepNumbers:
    """The "data loader": it is as long as the run, and yields the numbers of the steps that are left."""

    def __init__(self, completed: int, steps: int) -> None:
        self._completed, self._steps = completed, steps

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._completed + 1, self._steps + 1))


class _InPlace(SingleDeviceStrategy):
    """The trainer has placed the weights and the optimiser's state, which under offload rest in main memory."""

    def setup(self, trainer: Trainer) -> None:
        self.setup_optimizers(trainer)
        self.setup_precision_plugin()

    def teardown(self) -> None:
        """Nothing is moved, since a stop saves after `fit`."""
