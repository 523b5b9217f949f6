"""Starting `verifiers_worker.py` in the interpreter that has verifiers."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.errors import ConfigError
from components.utils.processes import stop_supervised, supervised

_WORKER = Path(__file__).with_name("verifiers_worker.py")
_STOP_SECONDS, _SHOWN_CHARACTERS = 10.0, 800


class VerifiersProcess:
    def __init__(self, python: str | None, mode: str, settings: Mapping[str, Any]) -> None:
        if not (found := shutil.which(os.path.expanduser(python or sys.executable))):  # noqa: PTH111
            raise ConfigError(f"env.python={python} is no program.")
        self._python, self._log = Path(found).absolute(), tempfile.TemporaryFile()  # noqa: SIM115
        command = [str(self._python), "-P", str(_WORKER), mode, json.dumps({**settings, "folder": str(Path.cwd())})]
        # verifiers starts programs such as uv, which are installed beside it.
        variables = os.environ | {"PATH": f"{self._python.parent}{os.pathsep}{os.environ.get('PATH', '')}"}
        self.process = subprocess.Popen(
            supervised(command, grace_seconds=_STOP_SECONDS),
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,
        )

    def failure(self) -> ConfigError:
        """Why it has ended."""
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        if "No module named 'verifiers'" in log:
            return ConfigError(
                f"{self._python} has no verifiers, which needs an older openai than Baton does. Install it with your "
                "taskset in an environment of its own (pip install verifiers uv), and set env.python=THAT/bin/python."
            )
        return ConfigError(f"verifiers has ended. Check env.taskset and env.options.\n{log[-_SHOWN_CHARACTERS:]}")

    def close(self) -> None:
        with self.process, self._log:
            assert self.process.stdin
            self.process.stdin.close()
            stop_supervised(self.process, _STOP_SECONDS)
