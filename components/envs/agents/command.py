"""An agent that is a command. It runs in the sandbox, from where it can reach only the endpoint."""

import math
import os
import shlex
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from components.envs.agents.base import Access, AgentFailed
from components.errors import ConfigError
from components.sandbox.backends import libraries, python
from components.sandbox.process import LimitExceeded, SandboxProcess, StartFailed
from components.sandbox.runner import Runner
from components.sandbox.spec import Sandbox
from components.types import Task

_PROJECT, _SOCKET = "/project", "/endpoint"
_SHOWN_CHARACTERS, _STOP_SECONDS = 600, 10.0


class Command:
    """What all episodes have in common. The sandbox shows it `files`, and the files that its own words name."""

    def __init__(self, line: str, files: Sequence[str], sandbox: Sandbox) -> None:
        try:
            self.words = shlex.split(line)
        except ValueError as error:
            raise ConfigError(f"env.command cannot be split into words: {error}.") from None
        if not self.words:
            raise ConfigError("env.command is empty. Give one such as env.command='python my_agent.py'.")
        self.sandbox, self._files = replace(sandbox, timeout=math.inf), files  # `episode.timeout` is the limit.
        self.mounts: dict[str, str] = {}

    def prepare(self) -> None:
        self.isolation, self.folder = Runner(self.sandbox).require(), Path.cwd()
        if missing := [name for name in self._files if not Path(name).exists()]:
            raise ConfigError(f"env.files names {missing[0]}, which is not in {self.folder}.")
        for name in (*self._files, *(word for word in self.words if os.path.isfile(word))):  # noqa: PTH113
            inside = os.path.normpath(Path(_PROJECT, name))
            if not any(Path(inside).is_relative_to(outer) for outer in self.mounts):
                self.mounts[inside] = str(Path(name).resolve())


class CommandRun:
    """One episode's process. Its standard input is the task's prompt, and its standard output the final answer."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._process: SandboxProcess | None = None
        self._is_stopped, self._has_ended = False, threading.Event()

    def output(self, task: Task, access: Access) -> str:
        try:
            return self._output(task, access)
        except (LimitExceeded, StartFailed) as error:
            raise AgentFailed(str(error)) from None
        finally:
            if self._process:
                self._process.close()
            self._has_ended.set()

    def process_ids(self) -> Sequence[int]:
        return self._process.process_ids() if self._process else ()

    def stop(self) -> None:
        """From another thread. It returns when nothing of the command is left."""
        self._is_stopped = True
        if self._process:
            self._process.interrupt()
        self._has_ended.wait(_STOP_SECONDS)

    def _output(self, task: Task, access: Access) -> str:
        command, is_contained = self._command, not self._command.sandbox.unsandboxed
        mounts = command.mounts | {_SOCKET: str(access.socket)} if is_contained else {}
        self._process = SandboxProcess(command.sandbox, command.isolation, "agent", mounts=mounts, is_long_lived=True)
        if self._is_stopped:
            self._process.interrupt()
        self._process.wait_until_ready()
        first, *others = (word.replace("{prompt}", task.prompt_text) for word in command.words)
        if first in ("python", "python3"):
            first = python() if is_contained else sys.executable
        variables = {"PYTHONPATH": os.pathsep.join(libraries())} if is_contained else dict(os.environ)
        variables |= {"OPENAI_BASE_URL": access.base_url, "OPENAI_API_KEY": access.api_key}
        message = {"words": [first, *others], "variables": variables, "input": task.prompt_text}
        message |= {"folder": _PROJECT if is_contained else str(command.folder), "socket": _SOCKET}
        (ended,) = self._process.ask(message)
        if ended["code"]:
            printed = self._process.printed().strip()[-_SHOWN_CHARACTERS:]
            raise AgentFailed(f"the command ended with code {ended['code']}: {printed}")
        return str(ended["output"]).strip()
