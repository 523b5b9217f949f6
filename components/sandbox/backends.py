"""The command lines that isolate a program: no network, no processes but its own, and only Python's files to read."""

import os
import site
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from components.sandbox.spec import Backend, Sandbox

PROGRAMS = Path(__file__).with_name("inside")
_PROGRAMS_INSIDE = "/baton"
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")
_VARIABLES = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONHASHSEED": "0"}
_VARIABLES |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Mounts = Mapping[str, str]
"""The files and folders that may be read: from the path inside the sandbox to the path outside."""


@dataclass(frozen=True)
class Launch:
    words: list[str]
    """The command prefix that goes before Python's command line."""
    variables: Mapping[str, str]
    programs: str = _PROGRAMS_INSIDE


@dataclass(frozen=True)
class Bubblewrap:
    changes_user: bool = False
    """Root is exempt from the kernel's limit on processes, also in a user namespace, so it becomes another user."""

    tool = "bwrap"

    def launch(self, sandbox: Sandbox, files: Mounts, scratch: Path) -> Launch:
        words = [self.tool, "--new-session", "--as-pid-1", "--cap-drop", "ALL", "--hostname", "sandbox"]
        words += [f"--unshare-{kind}" for kind in ("ipc", "pid", "net", "uts", "cgroup-try")]
        words += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"] if self.changes_user else ["--unshare-user"]
        words += ["--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/dev/shm"):
            words += ["--perms", "1777", "--size", str(sandbox.disk_mb << 20), "--tmpfs", folder]
        for inside, outside in _mounts(files).items():
            words += ["--perms", "0755", "--dir", str(Path(inside).parent), "--ro-bind", outside, inside]
        return Launch([*words, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp", "--"], _VARIABLES)


class Apptainer:
    """Isolation by Apptainer.

    Its image is an empty folder, into which the same files are mounted as under bubblewrap.
    """

    tool = "apptainer"
    changes_user = False

    def __init__(self, *, user_namespace: bool) -> None:
        self.user_namespace = user_namespace

    def launch(self, sandbox: Sandbox, files: Mounts, scratch: Path) -> Launch:
        image, mounts = scratch / "image", _mounts(files)
        for folder in ("etc", "tmp", "proc", "dev", "sys", "var/tmp", "root"):
            (image / folder).mkdir(parents=True)
        for name in ("passwd", "group", "resolv.conf", "hosts"):
            (image / "etc" / name).touch()
        words = [self.tool, "--silent", "exec", "--containall", "--no-init", "--no-home", "--no-privs"]
        # The site's own mounts, such as /scratch, are the user's files too.
        words += ["--no-mount", "bind-paths,hostfs,cwd,sys", "--net", "--network", "none", "--cwd", "/tmp"]
        words += ["--userns"] if self.user_namespace else []
        for inside, outside in mounts.items():
            place = image / inside.lstrip("/")
            place.parent.mkdir(parents=True, exist_ok=True)
            place.mkdir(exist_ok=True) if Path(outside).is_dir() else place.touch()
            source = outside.replace('"', '""')
            words += ["--mount", f'type=bind,"source={source}","destination={inside}",ro']
        variables = {f"APPTAINERENV_{name}": value for name, value in _VARIABLES.items() if name != "HOME"}
        return Launch([*words, str(image)], variables | {"PATH": os.environ.get("PATH", ""), "HOME": str(scratch)})


class NoIsolation:
    tool = ""
    changes_user = False

    def launch(self, sandbox: Sandbox, files: Mounts, scratch: Path) -> Launch:
        return Launch([], _VARIABLES | {"HOME": str(scratch)}, str(PROGRAMS))


Isolation = Bubblewrap | Apptainer | NoIsolation


def candidates(backend: Backend) -> list[Isolation]:
    """Return the ways to isolate a program, in the order in which they are tried."""
    bubblewrap: list[Isolation] = [*([Bubblewrap(changes_user=True)] if os.geteuid() == 0 else []), Bubblewrap()]
    apptainer: list[Isolation] = [Apptainer(user_namespace=True), Apptainer(user_namespace=False)]
    return {"auto": bubblewrap + apptainer, "bubblewrap": bubblewrap, "apptainer": apptainer}[backend]


def python() -> str:
    return os.path.realpath(sys.executable)


def libraries() -> list[str]:
    """The folders of installed packages."""
    return [folder for folder in (*site.getsitepackages(), site.getusersitepackages()) if folder in sys.path]


def _mounts(files: Mounts) -> dict[str, str]:
    """Return all mounts.

    Of Python's prefix they include only the interpreter and its libraries, since a prefix may be someone's home or
    project.
    """
    prefixes = (sys.base_prefix, os.path.realpath(sys.base_prefix))
    own = [python(), *(f"{prefix}/{folder}" for prefix in prefixes for folder in ("lib", "lib64")), *libraries()]
    paths: list[str] = []
    for path in (*_SYSTEM, *own):
        if Path(path).exists() and not any(Path(path).is_relative_to(outer) for outer in paths):
            paths.append(path)
    return {path: path for path in paths} | {_PROGRAMS_INSIDE: str(PROGRAMS)} | dict(files)
