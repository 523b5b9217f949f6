"""The metrics that callbacks read in `trainer.callback_metrics`, and those that they log."""

import numbers
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from components.errors import RunError
from orchestrator.controller.metrics import Metrics
from orchestrator.runs.folder import RunFolder

_RESERVED = re.compile(r"step|time/eval|tokens/judge.*|(eval|test)/(loss|length|reward|truncated|pass_at_\d+)")
"""Names that have a meaning to Baton even in a run that has not logged them yet."""


def as_number(value: Any) -> float | None:
    """Returns the value as a Python number, or None if it is not a single real number."""
    if isinstance(value, Metric):
        value = value.compute()
    if isinstance(value, Tensor | np.ndarray | np.generic) and all(size == 1 for size in value.shape):
        value = value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else None


class CallbackMetrics:
    def __init__(self, folder: RunFolder) -> None:
        self.latest: dict[str, Tensor] = {}
        """The last value of each metric, as a scalar tensor. Those of an evaluation stay until the next one."""
        self._folder = folder
        self._pending: Metrics = {}
        self._own_names: set[str] = set()
        self._logged_names: set[str] = set()
        # A resumed run needs these to tell the callbacks' metrics in `metrics.jsonl` from Baton's own.
        self._recorded_names = set(folder.record().get("callback_metrics", ()))

    def restore(self, lines: Iterable[Metrics]) -> None:
        """Start from the metrics of the steps that have been taken."""
        merged = {name: value for line in lines for name, value in line.items() if name != "step"}
        self._own_names = merged.keys() - self._recorded_names
        self._update_latest(merged)

    def add_own(self, metrics: Metrics) -> None:
        """Show the callbacks what Baton has just measured."""
        if shared := sorted(metrics.keys() & self._logged_names):
            raise _name_taken(shared[0])
        self._own_names |= metrics.keys()
        self._update_latest(metrics)

    def log(self, name: Any, value: Any, *, is_written: bool = True) -> None:
        if not isinstance(name, str) or not name:
            raise RunError(f"A callback logged a metric named {name!r}. A metric's name has to be text.")
        if name in self._own_names or _RESERVED.fullmatch(name):
            raise _name_taken(name)
        if (number := as_number(value)) is None:
            shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
            raise RunError(
                f"A callback logged {name} as a {type(value).__name__}{shape}, but a metric has to be one number. "
                "Use log_dict for several numbers, and trainer.logger.experiment for text or images."
            )
        self._logged_names.add(name)
        self._update_latest({name: number})
        if is_written:
            self._pending[name] = number

    def take_logged(self) -> Metrics:
        """Returns what the callbacks have logged since the last call."""
        logged, self._pending = self._pending, {}
        if logged.keys() - self._recorded_names:
            self._recorded_names |= logged.keys()
            self._folder.update(callback_metrics=sorted(self._recorded_names))
        return logged

    def _update_latest(self, metrics: Metrics) -> None:
        for name, value in metrics.items():
            if value is None:
                self.latest.pop(name, None)
            else:
                self.latest[name] = torch.tensor(value, dtype=torch.float64)


def _name_taken(name: str) -> RunError:
    return RunError(f"A callback logged {name}, which is one of Baton's own metrics. Rename it, say to mine/{name}.")
