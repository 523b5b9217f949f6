"""One vLLM server: the calls that control it, and its process if Baton runs it."""

import functools
import json
import re
import socket
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx2

from components.engines.vllm import server_main
from components.engines.vllm.authentication import SECRET_VARIABLE, RequireSecret, headers
from components.engines.vllm.settings import LOOPBACK
from components.errors import RunError
from components.utils.processes import child_environment, module_command, stop_supervised, supervised

_GRACE_SECONDS = 5.0
"""How long vLLM has to release its shared memory before it is killed."""
_certificates = functools.cache(ssl.create_default_context)


class ServerError(RunError):
    """A request to a server failed."""


class Refused(ServerError):
    """The server answered with an HTTP error."""


class Unauthorised(Refused):
    """The server rejected the secret."""


class Server:
    def __init__(self, url: str, timeout: float, secret: str) -> None:
        self.url, self._timeout = url, timeout
        self._headers = {"Content-Type": "application/json"} | headers(secret)

    def post(self, path: str, body: Mapping[str, Any] | None = None) -> bytes:
        return self.call(path, json.dumps(body or {}).encode(), self._timeout)

    def label(self) -> str | None:
        """The name of the weights that it serves, or None if it does not answer."""
        try:
            return str(json.loads(self.call("/weight_info"))["weight_version"])
        except ServerError:
            return None

    def call(self, path: str, body: bytes | None = None, timeout: float = 10) -> bytes:
        method = "GET" if body is None else "POST"
        options: dict[str, Any] = {"timeout": timeout, "verify": _certificates(), "trust_env": False}  # No proxy.
        try:
            response = httpx2.request(method, self.url + path, content=body, headers=self._headers, **options)
        except httpx2.HTTPError as error:
            raise ServerError(f"The vLLM server at {self.url} did not answer {path}: {error}") from None
        if not response.is_success:
            status, words = response.status_code, response.text[:500]
            kind = Unauthorised if status == 401 else Refused
            raise kind(f"The vLLM server at {self.url} answered {path} with {status}: {words}")
        return response.content


class ServerProcess:
    """A server process that requires its secret. After a restart it has the same address, and dummy weights."""

    def __init__(
        self,
        arguments: Mapping[str, Any],
        environment: Mapping[str, str],
        secret: str,
        scratch: Path,
        gpus: Sequence[int],
        launcher: Sequence[str] = (),
    ) -> None:
        """`gpus` are indices into its node's visible GPUs. `launcher` is a command prefix that reaches another node."""
        self.url = f"http://{arguments['host']}:{arguments['port']}"
        self.arguments = dict(arguments)
        """vLLM's arguments for the next start."""
        self._gpus, self._scratch, self._launcher = gpus, scratch, launcher
        self._environment = {**environment, SECRET_VARIABLE: secret}
        self._log = scratch / f"{arguments['port']}.log"
        self.start()

    def start(self) -> None:
        flags = [word for name, value in self.arguments.items() for word in _flag(name, value)]
        flags += ["--middleware", f"{RequireSecret.__module__}.{RequireSecret.__name__}"]
        command = module_command(server_main.__name__, json.dumps(self._gpus), *flags)
        self._log_position = 0
        with self._log.open("wb") as log:
            self._supervisor = subprocess.Popen(
                supervised(command, grace_seconds=_GRACE_SECONDS, scratch=self._scratch, launcher=self._launcher),
                env=child_environment(self._environment),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Only the trainer handles Ctrl-C.
            )

    @property
    def ended(self) -> bool:
        return self._supervisor.poll() is not None

    def ask_to_stop(self) -> None:
        self._supervisor.terminate()

    def stop(self) -> None:
        stop_supervised(self._supervisor, 2 * _GRACE_SECONDS)

    def new_log_lines(self) -> list[str]:
        """The whole lines that it has logged since the last call."""
        with self._log.open("rb") as log:
            log.seek(self._log_position)
            lines, newline, _ = log.read().rpartition(b"\n")
        self._log_position += len(lines + newline)
        return lines.decode(errors="replace").splitlines()

    def logged_errors(self) -> str:
        """Return the errors in its log, or else the log's end. The cause often stands far above the last traceback."""
        lines = self._log.read_text(errors="replace").splitlines()
        return "\n".join([line for line in lines if re.search("error[:,] ", line.lower())][:8] or lines[-8:])


def free_ports(count: int, host: str = LOOPBACK) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((host, 0))).getsockname()[1] for _ in range(count)]


def _flag(name: str, value: Any) -> list[str]:
    name = name.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    values = value if isinstance(value, list) else [value]
    return [f"--{name}", *(json.dumps(each) if isinstance(each, dict) else str(each) for each in values)]
