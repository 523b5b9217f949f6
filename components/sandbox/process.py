"""One running sandbox, and the messages to and from the program in it."""

import contextlib
import json
import os
import secrets
import selectors
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import psutil

from components.sandbox.backends import Isolation, Mounts, NoIsolation, libraries, python
from components.sandbox.spec import Sandbox
from components.utils.processes import descendants, wait_or_kill

_START_SECONDS = 120.0
_STOP_SECONDS = 5.0
_WATCH_SECONDS = 0.1
_OWN_PROCESSES = 3
_SPARE_USERS = range(1 << 30, 1 << 31)
"""User ids that no account has. Each sandbox takes its own, since the kernel counts processes by user."""


class LimitExceeded(Exception):
    """The code passed a limit, or brought its sandbox down. That is a wrong answer."""


class StartFailed(Exception):
    """The sandbox failed before any of the model's text was in it. That says nothing about the answer."""


class SandboxProcess:
    """Runs `inside/PROGRAM.py`. Everything in it ends when this process closes the pipe to it, or dies."""

    def __init__(
        self,
        sandbox: Sandbox,
        isolation: Isolation,
        program: str,
        file: Path | None = None,
        *,
        mounts: Mounts | None = None,
        is_long_lived: bool = False,
    ) -> None:
        """One that `is_long_lived` may open more files, and is watched less often, since many run at once."""
        mounts = {**(mounts or {}), **({"/input": str(file)} if file else {})}
        self._watch_seconds = _WATCH_SECONDS * (20 if is_long_lived else 1)
        self._sandbox, self._scratch = sandbox, Path(tempfile.mkdtemp(prefix="baton-sandbox-"))
        self._replies, self._printed = bytearray(), bytearray()
        self._is_interrupted = False
        if mounts and isolation.changes_user:  # Another user might not be allowed to read them.
            isolation = replace(isolation, changes_user=False)  # type: ignore[type-var]
        contained = not isinstance(isolation, NoIsolation)
        launch = isolation.launch(sandbox, mounts, self._scratch)
        settings = asdict(sandbox) | {
            "contained": contained,
            "user": secrets.choice(_SPARE_USERS) if isolation.changes_user else None,
            "libraries": libraries(),
            "open_files": 1024 if is_long_lived else 64,
            "file": file and ("/input" if contained else str(file)),
        }
        words = [*launch.words, python(), "-sSBP", f"{launch.programs}/init.py", program, json.dumps(settings)]
        try:
            self._process = subprocess.Popen(
                words,
                executable=shutil.which(words[0]),
                env=launch.variables,
                cwd=self._scratch,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            shutil.rmtree(self._scratch)
            raise StartFailed(str(error)) from None

    def wait_until_ready(self) -> None:
        """Wait for the program to start, so that the start does not count against a response's time limit."""
        try:
            list(self._answers(_START_SECONDS))
        except LimitExceeded as error:
            last_line = self._printed.decode(errors="replace").strip().splitlines()[-1:]
            raise StartFailed("".join(last_line) or str(error)) from None

    def ask(self, *messages: Mapping[str, Any]) -> Iterator[Any]:
        """Send the messages, and yield the program's replies.

        After `LimitExceeded` this sandbox cannot be used again.
        """
        self._printed.clear()
        assert self._process.stdin
        if self._process.stdin.closed or self._process.poll() is not None:
            raise StartFailed("the sandbox had ended before it was asked")
        encoded = [json.dumps(message).encode() for message in messages]
        return self._answers(self._sandbox.timeout, b"".join(len(each).to_bytes(8) + each for each in encoded))

    def printed(self) -> str:
        """Return what was printed since the last `ask`.

        The reply uses another pipe, and may have overtaken some of it.
        """
        assert self._process.stderr
        pipe, most = self._process.stderr.fileno(), self._sandbox.output_kb << 10
        os.set_blocking(pipe, False)
        with contextlib.suppress(BlockingIOError):
            while len(self._printed) < most and (chunk := os.read(pipe, 1 << 16)):
                self._printed += chunk
        return self._printed[:most].decode(errors="replace")

    def process_ids(self) -> list[int]:
        return [process.pid for process in descendants(self._process)]

    def interrupt(self) -> None:
        """Make the thread that waits for a reply raise `LimitExceeded`. Any thread may call this."""
        self._is_interrupted = True

    def close(self) -> None:
        """End the sandbox, and return when nothing in it is left running."""
        assert self._process.stdin
        self._process.stdin.close()
        wait_or_kill(self._process, _STOP_SECONDS)
        for pipe in (self._process.stdout, self._process.stderr):
            assert pipe
            pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _answers(self, seconds: float, question: bytes = b"") -> Iterator[Any]:
        """Send the question and yield the replies, one for each line up to an empty one, all within `seconds`."""
        assert self._process.stdin
        unsent = memoryview(question)
        deadline = time.monotonic() + seconds
        watch_at = time.monotonic() + self._watch_seconds
        with selectors.DefaultSelector() as selector:
            for pipe, buffer in ((self._process.stdout, self._replies), (self._process.stderr, self._printed)):
                assert pipe
                selector.register(pipe, selectors.EVENT_READ, buffer)
            if unsent:
                os.set_blocking(self._process.stdin.fileno(), False)
                selector.register(self._process.stdin, selectors.EVENT_WRITE)
            while True:
                while (end := self._replies.find(b"\n")) >= 0:
                    line = bytes(self._replies[:end])
                    del self._replies[: end + 1]
                    if not line:
                        return
                    yield _parsed(line)
                if not selector.get_map():
                    raise LimitExceeded("the code ended its sandbox, or filled its memory or disk")
                if self._is_interrupted:
                    raise LimitExceeded("the code was interrupted")
                if (now := time.monotonic()) > deadline:
                    raise LimitExceeded(f"the code ran for more than {seconds:g} s")
                if now > watch_at:
                    self._watch()
                    watch_at = time.monotonic() + self._watch_seconds
                for key, _ in selector.select(min(_WATCH_SECONDS, deadline - now)):
                    if key.data is None:
                        if not (unsent := _rest_after_writing(key.fd, unsent)):
                            selector.unregister(key.fileobj)
                    elif chunk := os.read(key.fd, 1 << 16):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fileobj)
                # A reply may spell each byte of output with six.
                if max(len(self._printed), len(self._replies) // 8) > self._sandbox.output_kb << 10:
                    raise LimitExceeded(f"the code printed more than {self._sandbox.output_kb} kB")

    def _watch(self) -> None:
        """Enforce what the kernel does not: the limits on total memory, and on the number of root's processes."""
        processes, memory = descendants(self._process), 0
        if len(processes) > self._sandbox.processes + _OWN_PROCESSES:
            raise LimitExceeded(f"the code started more than {self._sandbox.processes} processes")
        for process in processes:
            with contextlib.suppress(psutil.Error):
                memory += process.memory_info().rss
        if memory > self._sandbox.memory_mb << 20:
            raise LimitExceeded(f"the code took more than {self._sandbox.memory_mb} MB")


def _rest_after_writing(pipe: int, data: memoryview) -> memoryview:
    try:
        return data[os.write(pipe, data) :]
    except BrokenPipeError:
        return data[:0]


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise LimitExceeded("the code garbled the sandbox's reply") from None
