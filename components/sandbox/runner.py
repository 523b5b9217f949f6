"""Finds a sandbox backend that works on this machine, and runs programs in it."""

import functools
import os
import shutil
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from components.errors import RunError
from components.sandbox.backends import Isolation, NoIsolation, candidates
from components.sandbox.process import LimitExceeded, SandboxProcess, StartFailed
from components.sandbox.spec import Backend, Sandbox
from components.utils.cores import default_workers
from components.utils.threads import in_threads

Item = TypeVar("Item", bound=Hashable)
Result = TypeVar("Result")


@dataclass
class Outcome:
    replies: list[Any] = field(default_factory=list)
    """The replies that the program gave before it ended."""
    exceeded: LimitExceeded | None = None
    fault: str | None = None
    """Why the sandbox itself failed."""


class Runner:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._processes: set[SandboxProcess] = set()

    def require(self) -> Isolation:
        """Return the isolation to use, or raise `RunError` if no backend works here."""
        if self.sandbox.unsandboxed:
            return NoIsolation()
        return _working_isolation(self.sandbox.backend, os.environ.get("PATH"))

    def start(self, program: str, file: Path | None = None) -> SandboxProcess:
        """Start a sandbox and wait until it is ready. Pass it to `stop` afterwards."""
        process = SandboxProcess(self.sandbox, self.require(), program, file)
        self._processes.add(process)
        try:
            process.wait_until_ready()
        except BaseException:
            self.stop(process)
            raise
        return process

    def stop(self, process: SandboxProcess) -> None:
        process.close()
        self._processes.discard(process)

    def run(self, program: str, *messages: Mapping[str, Any], file: Path | None = None) -> Outcome:
        """Send the messages to a new sandbox, and stop it afterwards."""
        with recorded() as outcome:
            process = self.start(program, file)
            try:
                outcome.replies.extend(process.ask(*messages))
            finally:
                self.stop(process)
        return outcome

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Call `work` on several items at a time, and only once for equal items."""
        self.require()
        distinct = list(dict.fromkeys(items))
        workers = self.sandbox.workers or default_workers()
        results = dict(zip(distinct, in_threads(work, distinct, workers), strict=True))
        return [results[item] for item in items]

    def close(self) -> None:
        for process in list(self._processes):
            self.stop(process)


@contextmanager
def recorded() -> Iterator[Outcome]:
    """Record what goes wrong in a sandbox in the `Outcome`, instead of raising it."""
    outcome = Outcome()
    try:
        yield outcome
    except LimitExceeded as exceeded:
        outcome.exceeded = exceeded
    except StartFailed as error:
        outcome.fault = f"the sandbox did not start: {error}"


@functools.cache
def _working_isolation(backend: Backend, search_path: str | None) -> Isolation:
    reasons = {}
    for isolation in candidates(backend):
        try:
            if not shutil.which(isolation.tool, path=search_path):
                raise StartFailed("not installed")
            with closing(SandboxProcess(Sandbox(), isolation, "tests")) as process:
                process.wait_until_ready()
        except StartFailed as error:
            reasons[isolation.tool] = f"  {isolation.tool}: {error}"
        else:
            return isolation
    advice = (
        "Install bubblewrap 0.7 or later (`apt install bubblewrap`, or from conda-forge). Where user namespaces are "
        "off, load the cluster's Apptainer. To let the model's code act with your own rights, set "
        "sandbox.unsandboxed=true under the component that runs it, as in reward.sandbox.unsandboxed=true."
    )
    raise RunError(
        "\n".join(["What a model writes runs in a sandbox, and none works here:", *reasons.values(), advice])
    )
