"""A sandbox's init process. It starts the program under the limits, and ends everything when its stdin is closed."""

import ctypes
import functools
import importlib
import json
import math
import os
import resource
import select
import signal
import sys
import types
from typing import Any, NoReturn

_PR_SET_DUMPABLE = 4
_WRITABLE = ("/tmp", "/dev/shm", "/var/tmp")
_OWN_PROCESSES = 2


def main(program: str, settings: dict[str, Any]) -> NoReturn:
    if settings["contained"] and os.getpid() != 1:
        sys.exit("the sandbox has no process namespace of its own")
    _hide_memory()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Without a handler, no signal from inside reaches a first process.
    full = _disk_used() + (settings["disk_mb"] << 20) if settings["contained"] else math.inf
    if not (server := os.fork()):
        _serve(program, settings)
    hang_up = select.poll()
    hang_up.register(0, 0)
    while not hang_up.poll(20) and server not in _reaped() and _disk_used() <= full:
        pass
    if not settings["contained"]:
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _disk_used() -> int:
    """Return the bytes used in the writable folders. Apptainer cannot be told how large they may grow."""
    disks = {os.stat(path).st_dev: os.statvfs(path) for path in _WRITABLE if os.access(path, os.W_OK)}  # noqa: PTH116
    return sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks.values())


def _reaped() -> list[int]:
    ended = []
    try:
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            ended.append(pid)
    except ChildProcessError:
        pass
    return ended


def _serve(program: str, settings: dict[str, Any]) -> NoReturn:
    receive, replies = functools.partial(_receive, os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if user := settings["user"]:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
        _hide_memory()
    _limit(settings)
    package = sys.modules["inside"] = types.ModuleType("inside")
    package.__path__ = [os.path.dirname(__file__)]  # noqa: PTH120
    sys.path += settings["libraries"]
    answer = importlib.import_module(f"inside.{program}").answer
    print(file=replies, flush=True)
    while True:
        for reply in answer(receive(), settings | {"receive": receive}):
            print(json.dumps(reply), file=replies, flush=True)
        print(file=replies, flush=True)


def _receive(pipe: int) -> Any:
    """Read one message, and no byte of the next."""

    def read(size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            data += os.read(pipe, size - len(data)) or os._exit(0)
        return data

    return json.loads(read(int.from_bytes(read(8))))


def _hide_memory() -> None:
    """Hide this process's memory and open pipes from other processes of the same user."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def _limit(settings: dict[str, Any]) -> None:
    limits = {
        resource.RLIMIT_AS: settings["memory_mb"] << 20,
        resource.RLIMIT_FSIZE: settings["disk_mb"] << 20,
        resource.RLIMIT_NOFILE: settings["open_files"],
        resource.RLIMIT_CORE: 0,
    }
    if _may_fork_under(processes := settings["processes"] + _OWN_PROCESSES):
        limits[resource.RLIMIT_NPROC] = processes
    for kind, limit in limits.items():
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard),) * 2)


def _may_fork_under(processes: int) -> bool:
    """Whether forking works under this limit.

    Before Linux 5.14, and without a user namespace, processes outside count too.
    """
    before = resource.getrlimit(resource.RLIMIT_NPROC)
    try:
        resource.setrlimit(resource.RLIMIT_NPROC, (min(processes, 1 + _OWN_PROCESSES), before[1]))
        os.waitpid(os.fork() or os._exit(0), 0)
    except (OSError, ValueError):
        return False
    finally:
        resource.setrlimit(resource.RLIMIT_NPROC, before)
    return True


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
