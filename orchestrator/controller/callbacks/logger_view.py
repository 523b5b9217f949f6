"""What a callback finds in `trainer.logger` and `trainer.loggers`."""

import functools
from collections.abc import Mapping
from typing import Any

from lightning.fabric.loggers.logger import _DummyExperiment
from lightning.pytorch.loggers import Logger

from orchestrator.controller.callbacks.metrics import CallbackMetrics, as_number
from orchestrator.controller.loggers.feed import LoggerFeed


class RunFolderLogger(Logger):
    """Adds metrics to the step's line of `metrics.jsonl`, from which MLflow and every logger get them once.

    It is `trainer.logger` in a run without loggers, since callbacks such as `LearningRateMonitor` need one.
    """

    name, version = "baton", ""

    def __init__(self, metrics: CallbackMetrics) -> None:
        self._metrics = metrics

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        for name, value in metrics.items():
            self._metrics.log(name, value)

    def log_hyperparams(self, *arguments: Any, **options: Any) -> None:
        raise AttributeError("A callback logs hyperparameters, but this run has no logger. Add logger=[NAME].")

    @property
    def experiment(self) -> Any:
        raise AttributeError(
            "A callback uses trainer.logger.experiment, but this run has no logger. Add logger=[NAME]."
        )


class LoggerView:
    """Stands for one of the user's loggers, which runs in its own thread so that it cannot hold up training."""

    def __init__(self, feed: LoggerFeed, run_folder: RunFolderLogger) -> None:
        self._feed, self._run_folder = feed, run_folder

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Callbacks pick their logger with checks such as `isinstance(logger, WandbLogger)`."""
        return self._feed.kind

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Numbers go through the run folder. Other values, such as a `wandb.Table`, go to this logger alone."""
        others = {name: value for name, value in metrics.items() if as_number(value) is None}
        self._run_folder.log_metrics({name: value for name, value in metrics.items() if name not in others})
        if others:
            self._feed.call_later("log_metrics", others, step)

    def save(self) -> None:
        """The logger's thread saves after each step."""

    def finalize(self, status: str) -> None:
        """The logger's thread finalises it when the run ends."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("log_") and callable(getattr(self._feed.kind, name, None)):
            return functools.partial(self._feed.call_later, name)
        if (logger := self._feed.opened_logger()) is not None:
            return getattr(logger, name)
        return _DummyExperiment()  # It accepts every call, so the logger's failure does not become the callback's.
