"""Lightning's `WandbLogger` as a destination, with one W&B run for all attempts of a run folder."""

import json
import os
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from orchestrator.config.loggers import LoggerSpec
from orchestrator.console import console, near, warn
from orchestrator.controller.loggers.destination import Destination, LastSteps
from orchestrator.runs.folder import RunFolder

_STEP = "trainer/global_step"
"""The x axis that `WandbLogger` gives all metrics."""
_SETTINGS = {"console": "off", "silent": True, "save_code": False, "disable_git": True, "x_disable_meta": True}
_BLOCK, _FILE_HEADER, _CHUNK_HEADER = 32768, 7, 7
_ENDS_A_RECORD = (1, 4)
"""The types of the chunks of a `.wandb` file that are a whole record, or its last part."""


class WeightsAndBiases(Destination):
    def __init__(self, name: str, spec: LoggerSpec, folder: RunFolder) -> None:
        super().__init__(name, spec, folder)
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # It also turns W&B's telemetry off.
        import wandb  # Here, since imports in two threads at once can deadlock.

        self._wandb = wandb
        self._run: Any = None
        """The W&B run, if it was started here and not by the user."""
        self._users_services = _services()
        self._lacks_login = False

    def connect(self) -> LastSteps:
        if self.logger._experiment is None:
            self._start_run()
        if self._run is None:
            return super().connect()
        if self._run.offline:
            return self.without_prefix(_last_steps_in(Path(self._run.settings.wandb_dir), self._run.id))
        # The notes are written before sending, so they may be ahead of the server, but never behind it.
        reached = self._run.summary.get(_STEP)
        return {} if reached is None else {name: min(step, reached) for name, step in self.notes["sent"].items()}

    def send(self, step: int, points: Mapping[str, float]) -> None:
        self.note_sent(step, points)
        self.logger.log_metrics(dict(points), step)

    def close(self, *, succeeded: bool) -> None:
        try:
            if self._run is not None:
                self.logger._experiment = None  # The same object may serve another run.
                self._run.finish(exit_code=0 if succeeded else 1)
        finally:
            if not self._users_services:
                services = _services()
                self._wandb.teardown()
                psutil.wait_procs(list(services), timeout=5)  # W&B leaves its process as a zombie.

    def abandon(self) -> None:
        for service in _services() - self._users_services:
            with suppress(psutil.Error):
                for process in (*service.children(recursive=True), service):
                    process.kill()
                service.wait(5)

    def _start_run(self) -> None:
        """As `WandbLogger.experiment` does, but with our id, and with no login prompt or change to the environment."""
        wandb = self._wandb
        options = {name: value for name, value in self.logger._wandb_init.items() if value is not None}
        options = {"id": self.notes["id"], "name": self.folder.path.absolute().name} | options
        if options.get("dir", ".") == ".":
            options["dir"] = str(self.directory)
        Path(options["dir"]).mkdir(parents=True, exist_ok=True)
        if isinstance(settings := options.get("settings", {}), wandb.Settings):
            settings = {name: getattr(settings, name) for name in settings.model_fields_set}
        options["settings"] = wandb.Settings(**_SETTINGS | settings)
        if wandb.run is not None:
            options["reinit"] = "create_new"  # The user's own run goes on.
        exit_function, exception_hook = sys.exit, sys.excepthook
        try:
            if self.logger._offline or not self._can_start(options):
                options["mode"] = "offline"
            self._run = wandb.init(**options)
        finally:
            sys.exit, sys.excepthook = exit_function, exception_hook  # W&B replaces both for good.
        self._run.define_metric(_STEP)
        self._run.define_metric("*", step_metric=_STEP, step_sync=True)
        self.logger._experiment = self._run
        if not (self._run.offline or self._run.disabled):
            console().print(f"W&B: {self._run.url}")

    def _can_start(self, options: Mapping[str, Any]) -> bool:
        """False where W&B would ask for an API key."""
        given = options["settings"]
        mode = options.get("mode") or (given.mode if "mode" in given.model_fields_set else os.environ.get("WANDB_MODE"))
        if (mode or self._wandb.setup().settings.mode) in ("offline", "dryrun", "disabled"):
            return True
        if given.api_key or self._wandb.run is not None or self._wandb.login(prompt=False, verify=False):
            return True
        if not self._lacks_login:
            self._lacks_login = True
            warn(
                f"W&B has no API key, so logger.{self.name} only writes to {near(Path(options['dir']))}. "
                "Run `wandb login` or export WANDB_API_KEY, and resume the run to upload it."
            )
        return False


def _services() -> set[psutil.Process]:
    """Returns the background processes that W&B has started from this one."""
    found = set()
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.name() == "wandb-core" and child.status() != psutil.STATUS_ZOMBIE:
                found.add(child)
    return found


def _last_steps_in(directory: Path, run_id: str) -> LastSteps:
    last_steps: LastSteps = {}
    for file in directory.glob(f"offline-run-*/run-{run_id}.wandb"):
        for record in read_records(file):
            row = {item.key or ".".join(item.nested_key): item.value_json for item in record.history.item}
            if _STEP in row:
                step = json.loads(row[_STEP])
                last_steps |= {name: max(step, last_steps.get(name, 0)) for name in row}
    return last_steps


def read_records(file: Path) -> Iterator[Any]:
    """Yields the whole records of a `.wandb` file, which is a LevelDB log. The package has no reader in Python."""
    from wandb.proto.wandb_internal_pb2 import Record  # type: ignore[attr-defined]

    data, position, record = file.read_bytes(), _FILE_HEADER, b""
    while True:
        if (left_in_block := -position % _BLOCK) < _CHUNK_HEADER:
            position += left_in_block
        if position + _CHUNK_HEADER > len(data):
            return
        _, length, kind = struct.unpack_from("<IHB", data, position)
        position += _CHUNK_HEADER + length
        if not kind or position > len(data):
            return
        record += data[position - length : position]
        if kind in _ENDS_A_RECORD:
            yield Record.FromString(record)
            record = b""
