"""Starting Python child processes that run Baton's own code and never outlive their parent."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

CODE_ROOT = Path(__file__).resolve().parents[2]
_PARENT = "BATON_PARENT_PID"
_PR_SET_PDEATHSIG = 1


def start_module(
    module: str,
    *arguments: str,
    environment: Mapping[str, str] | None = None,
    through: Sequence[str] = (),
    **options: Any,
) -> subprocess.Popen[Any]:
    """Run `python -m module`, which should call `die_with_parent` first.

    `through` are words that run it elsewhere. `options` go to `subprocess.Popen`.
    """
    variables = {**os.environ, **(environment or {}), _PARENT: str(os.getpid())}
    if CODE_ROOT.name not in ("site-packages", "dist-packages"):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(CODE_ROOT), variables.get("PYTHONPATH")]))
    # -P keeps the working folder, which may hold the user's own `components`, off the front of the import path.
    return subprocess.Popen([*through, sys.executable, "-P", "-m", module, *arguments], env=variables, **options)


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
