"""`env=verifiers`: that library's environments, whose agents call the policy through the endpoint."""

import itertools
import json
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from components.envs.agents.base import Access, AgentEnv, AgentFailed, AgentResult
from components.errors import ConfigError, DataError
from components.types import Task
from components.utils.verifiers_process import VerifiersProcess

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat


@dataclass
class VerifiersEnv(AgentEnv):
    """The reward is that of the episode's trace, and each of its named rewards and metrics is logged."""

    taskset: str | None = None
    runtime: Literal["docker", "apptainer", "subprocess"] | None = None
    python: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    limit_reward: float = 0.0

    shared = ("_worker",)
    most_at_once = 32

    def __post_init__(self) -> None:
        if not self.taskset:
            raise ConfigError("env=verifiers needs the id of a taskset, as in env.taskset=my-taskset.")
        if not self.runtime:
            raise ConfigError(
                "Choose where verifiers runs its agents and what the model writes: env.runtime=docker or apptainer. "
                "env.runtime=subprocess runs them with your own rights."
            )
        self._number: int | None = None

    def check(self, tasks: Sequence[Task]) -> None:
        if other := next((task for task in tasks if not task.columns.keys() >= {"idx", "key"}), None):
            raise DataError(f"{other.origin or other.id} is not from the taskset. Set data=verifiers.")

    def start(self, text: "PromptFormat") -> None:
        settings = {"taskset": self.taskset, "options": self.options, "runtime": self.runtime}
        self._worker = _Worker(VerifiersProcess(self.python, "serve", settings))
        self._worker.wait_until_ready()

    def run(self, task: Task, access: Access) -> AgentResult:
        request = {"idx": task.columns["idx"], "key": task.columns["key"]}
        self._number, result = self._worker.ask(request | {"base_url": access.base_url, "api_key": access.api_key})
        if "error" in (reply := result.result()):
            raise AgentFailed(reply["error"])
        return AgentResult(None, reply["reward"], reply["reward"] >= 1, reply["metrics"])

    def close(self) -> None:
        if self._number:
            self._worker.cancel(self._number)

    def shut_down(self) -> None:
        if hasattr(self, "_worker"):
            self._worker.process.close()


class _Worker:
    """One process plays all episodes, since a taskset may have servers that they share."""

    def __init__(self, process: VerifiersProcess) -> None:
        self.process, self._numbers, self._lock = process, itertools.count(1), threading.Lock()
        self._ready: Future[Any] = Future()
        self._waiting: dict[int, Future[Any]] = {0: self._ready}
        self._failure: ConfigError | None = None
        threading.Thread(target=self._listen, name="verifiers", daemon=True).start()

    def wait_until_ready(self) -> None:
        self._ready.result()

    def ask(self, request: dict[str, Any]) -> tuple[int, Future[Any]]:
        with self._lock:
            if self._failure:
                raise self._failure
            self._waiting[number := next(self._numbers)] = result = Future[Any]()
            self._send(request | {"id": number})
        return number, result

    def cancel(self, number: int) -> None:
        with self._lock:
            if result := self._waiting.pop(number, None):
                result.set_result({"error": "it was ended"})
                self._send({"id": number})

    def _send(self, message: dict[str, Any]) -> None:
        with suppress(OSError, ValueError):  # It has ended, which `_listen` reports.
            print(json.dumps(message), file=self.process.process.stdin, flush=True)

    def _listen(self) -> None:
        with suppress(ValueError):  # The run has closed its files.
            for reply in map(json.loads, self.process.process.stdout or ()):
                with self._lock:
                    if result := self._waiting.pop(reply["id"], None):
                        result.set_result(reply)
            with self._lock:
                self._failure = self.process.failure()
                while self._waiting:
                    self._waiting.popitem()[1].set_exception(self._failure)
