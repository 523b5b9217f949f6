"""Starting and stopping child processes, so that none of them outlives a run.

Baton's own modules are started by `start_module`, and call `die_with_parent`. Any other program, and any that has
children of its own, runs under the supervisor: see `supervised`.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

CODE_ROOT = Path(__file__).resolve().parents[2]
SUPERVISOR = Path(__file__).resolve().with_name("supervisor.py")

GROUP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
"""A terminal or a scheduler sends these to every process. What they mean is for the trainer to decide."""
_PARENT = "BATON_PARENT_PID"
_PR_SET_PDEATHSIG = 1


def start_module(
    module: str, *arguments: str, environment: Mapping[str, str] | None = None, **options: Any
) -> subprocess.Popen[Any]:
    """Run `python -m module`, which should call `die_with_parent` first. `options` go to `subprocess.Popen`."""
    variables = child_environment(environment) | {_PARENT: str(os.getpid())}
    return subprocess.Popen(module_command(module, *arguments), env=variables, **options)


def module_command(module: str, *arguments: str) -> list[str]:
    # -P keeps the working folder, which may hold the user's own `components`, off the front of the import path.
    return [sys.executable, "-P", "-m", module, *arguments]


def child_environment(added: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment variables and `added`, with an import path on which a child finds this Baton."""
    variables = {**os.environ, **(added or {})}
    if CODE_ROOT.name not in ("site-packages", "dist-packages"):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(CODE_ROOT), variables.get("PYTHONPATH")]))
    return variables


def supervised(
    command: Sequence[str], *, grace_seconds: float = 0.0, scratch: Path | None = None, launcher: Sequence[str] = ()
) -> list[str]:
    """A command line that runs `command`, and ends all that it has started when it ends or this process does.

    The command has `grace_seconds` between SIGTERM and SIGKILL. If this process dies, the folder `scratch` is removed
    for it. `launcher` is a prefix that runs a command on another node, such as `srun`, and has to end it there.
    """
    options = [f"--grace-seconds={grace_seconds}"]
    if scratch:
        options.append(f"--scratch={scratch}")
    if not launcher:
        options.append(f"--parent={os.getpid()}")
    return [*launcher, sys.executable, "-IS", str(SUPERVISOR), *options, "--", *command]


def wait_or_kill(process: subprocess.Popen[Any], seconds: float) -> None:
    """Wait for a child that has been asked to end. After `seconds`, kill it and all of its descendants."""
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        for descendant in descendants(process):
            with suppress(psutil.Error):
                descendant.kill()
        process.kill()
        process.wait()


def stop_supervised(process: subprocess.Popen[Any], seconds: float) -> None:
    """End a `supervised` command that was started in a new session, and return when nothing is left of it."""
    process.terminate()
    wait_or_kill(process, seconds)
    with suppress(ProcessLookupError):  # The supervisor may have been killed before it could end its group.
        os.killpg(process.pid, signal.SIGKILL)


def descendants(process: subprocess.Popen[Any]) -> list[psutil.Process]:
    try:
        return psutil.Process(process.pid).children(recursive=True)
    except psutil.Error:
        return []


def block_group_signals() -> None:
    """Block a terminal's and a scheduler's signals in this thread, and so in the children that it starts."""
    signal.pthread_sigmask(signal.SIG_BLOCK, GROUP_SIGNALS)


def ignore_group_signals() -> None:
    """In a child, leave a terminal's and a scheduler's signals to the parent."""
    for number in GROUP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, GROUP_SIGNALS)


def die_with_parent(*, started_by_main_thread: bool = False, parent: int | None = None) -> None:
    """End this process when the one that called `start_module`, or the `parent` that forked it, ends, even by SIGKILL.

    The kernel does it at once and also inside a long native call, but it watches the starting *thread*, so it is
    asked only where that thread lives as long as the parent.
    """
    starter = int(os.environ.pop(_PARENT, 0))
    if not (parent := parent or starter):
        return
    if started_by_main_thread and sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
