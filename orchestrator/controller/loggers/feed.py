"""Each logger follows `metrics.jsonl` from its own thread, so that its errors and hangs never reach training."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from orchestrator.config.loggers import LoggerSpec
from orchestrator.console import command_line, near, warn
from orchestrator.controller.loggers.destination import Csv, Destination, LastSteps, TensorBoard
from orchestrator.controller.loggers.weights_and_biases import WeightsAndBiases
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.secrets import Secrets
from orchestrator.stopping.stop import Stop

_DESTINATIONS = {WandbLogger: WeightsAndBiases, TensorBoardLogger: TensorBoard, CSVLogger: Csv}
_PAUSE, _PAUSE_AFTER_FAILURE = 0.5, 30.0
_PATIENCE = 20.0
"""Seconds after which a call to a logger counts as hung."""
_LAST_WAIT, _LAST_WAIT_AT_A_STOP = 60.0, 5.0
_MOST_WAITING_CALLS = 1000


@contextmanager
def feeding_loggers(specs: Mapping[str, LoggerSpec], folder: RunFolder, stop: Stop) -> Iterator[list["LoggerFeed"]]:
    """The loggers get what they lack of the run folder's metrics, and each line that is added while the block runs."""
    # Lightning guesses the rank from variables such as SLURM_PROCID, and its loggers do nothing above rank 0.
    rank_zero_only.rank = 0  # type: ignore[attr-defined]
    feeds = [LoggerFeed(name, spec, folder, stop) for name, spec in specs.items()]
    succeeded = False
    try:
        for feed in feeds:
            feed.start()
        yield feeds
        succeeded = True
    finally:
        began = time.monotonic()
        for feed in feeds:
            feed.request_end(succeeded=succeeded)
        for feed in feeds:
            feed.wait_for_end(began)


def catch_up_loggers(specs: Mapping[str, LoggerSpec], folder: RunFolder, stop: Stop) -> None:
    """Send the loggers what they lack of a run that has finished."""
    with feeding_loggers(specs, folder, stop):
        pass


class LoggerFeed:
    def __init__(self, name: str, spec: LoggerSpec, folder: RunFolder, stop: Stop) -> None:
        self.kind = spec.kind
        self._name, self._folder, self._stop = name, folder, stop
        self._config = folder.config()
        self._secrets = Secrets(self._config)
        self._last_steps: LastSteps | None = None
        """None until the logger is open."""
        self._offset = 0
        self._calls: deque[tuple[str, tuple[Any, ...], dict[str, Any]]] = deque(maxlen=_MOST_WAITING_CALLS)
        self._ending, self._has_tried_opening = threading.Event(), threading.Event()
        self._succeeded = self._has_warned = False
        self._busy_since: float | None = None
        self._thread = threading.Thread(target=self._follow, name=f"logger-{name}", daemon=True)
        self._watcher = threading.Thread(target=self._watch, name=f"logger-{name}-watch", daemon=True)
        self._destination: Destination | None = None
        with self._warning_of_errors(Exception):
            own = next((each for kind, each in _DESTINATIONS.items() if issubclass(spec.kind, kind)), Destination)
            self._destination = own(name, spec, folder)

    def start(self) -> None:
        self._busy_since = time.monotonic()
        self._thread.start()
        self._watcher.start()

    def opened_logger(self) -> Any:
        """Returns the logger, or None if it could not be opened. This waits for a first attempt that has not hung."""
        while not (self._has_tried_opening.wait(0.05) or self._is_hung() or self._stop.requested):
            pass
        return self._destination.logger if self._destination and self._last_steps is not None else None

    def call_later(self, method: str, /, *arguments: Any, **options: Any) -> None:
        """Have the logger's thread call one of its methods, such as `log_text`."""
        self._calls.append((method, arguments, options))

    def request_end(self, *, succeeded: bool) -> None:
        self._succeeded = succeeded
        self._ending.set()

    def wait_for_end(self, began: float) -> None:
        """Wait a limited time for the last lines to be sent and the logger to be closed."""
        while self._thread.is_alive():
            limit = _LAST_WAIT_AT_A_STOP if self._stop.requested else _LAST_WAIT
            if self._is_hung() or time.monotonic() > began + limit:
                self._warn("it has not finished in time")
                break
            self._thread.join(0.05)
        if self._destination:
            with self._warning_of_errors(Exception):
                self._destination.abandon()
        if self._thread.is_alive():
            self._thread.join(1.0)  # Its call may fail now, and it can still clean up.

    def _follow(self) -> None:
        if (destination := self._destination) is None:
            self._has_tried_opening.set()
            return
        is_last = False
        while not is_last:
            is_last, pause = self._ending.is_set(), _PAUSE_AFTER_FAILURE
            with self._warning_of_errors(BaseException):
                self._catch_up(destination)
                pause = _PAUSE
            self._has_tried_opening.set()
            self._ending.wait(pause)
        with self._warning_of_errors(BaseException):
            self._timed(destination.close, succeeded=self._succeeded)

    def _catch_up(self, destination: Destination) -> None:
        if self._last_steps is None:
            self._last_steps = self._timed(destination.open, self._secrets.hide_in(self._config))
            self._has_tried_opening.set()
        last_steps, has_sent = self._last_steps, bool(self._calls)
        for line in self._new_lines():
            step = line.pop("step")
            new = {name: value for name, value in line.items() if value is not None and step > last_steps.get(name, -1)}
            if new:
                self._timed(destination.send, step, new)
                last_steps |= dict.fromkeys(new, step)
                has_sent = True
        while self._calls:
            method, arguments, options = self._calls.popleft()
            with self._warning_of_errors(Exception):
                self._timed(getattr(destination.logger, method), *arguments, **options)
        if has_sent:
            self._timed(destination.flush)

    def _new_lines(self) -> Iterator[dict[str, Any]]:
        """Starts at the last line that was read before, since callbacks may add to it when training ends."""
        if not self._folder.metrics_file.exists():
            return
        with self._folder.metrics_file.open("rb") as file:
            file.seek(position := self._offset)
            text = file.read()
        for line in text.split(b"\n")[:-1]:
            self._offset = position
            position += len(line) + 1
            yield json.loads(line)

    def _timed(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        self._busy_since = time.monotonic()
        try:
            return function(*arguments, **options)
        finally:
            self._busy_since = None

    def _is_hung(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() > since + _PATIENCE

    def _watch(self) -> None:
        while not self._ending.wait(_PAUSE) and self._thread.is_alive():
            if self._is_hung():
                self._warn(f"it has not answered for {_PATIENCE:g} s")

    @contextmanager
    def _warning_of_errors(self, caught: type[BaseException]) -> Iterator[None]:
        try:
            yield
        except caught as error:
            self._warn(f"{type(error).__name__}: {error}".strip().rstrip("."))

    def _warn(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            resume = command_line("resume", near(self._folder.path))
            warn(
                f"logger.{self._name} is behind: {self._secrets.hide(problem)}. The run does not depend on it. "
                f"Its metrics are in metrics.jsonl, and `{resume}` sends what is missing."
            )
