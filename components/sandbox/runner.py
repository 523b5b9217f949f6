"""Finds a sandbox that works on this machine, and starts cells in it."""

import functools
import os
import shutil
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from components.errors import RunError
from components.sandbox.backends import NoWalls, Walls, candidates
from components.sandbox.cell import Cell, Overrun, StartFailed
from components.sandbox.spec import Backend, Sandbox
from components.utils.threads import in_threads

Item = TypeVar("Item", bound=Hashable)
Result = TypeVar("Result")


@dataclass
class Outcome:
    replies: list[Any] = field(default_factory=list)
    """As far as the program got."""
    overrun: Overrun | None = None
    fault: str | None = None
    """Why the sandbox itself failed."""


class Runner:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._cells: set[Cell] = set()

    def require(self) -> Walls:
        """Raises `RunError` where no sandbox works."""
        return NoWalls() if self.sandbox.unsandboxed else _working_walls(self.sandbox.backend, os.environ.get("PATH"))

    def start(self, program: str, file: Path | None = None) -> Cell:
        """A cell that is ready. Give it to `stop` afterwards."""
        cell = Cell(self.sandbox, self.require(), program, file)
        self._cells.add(cell)
        try:
            cell.wait_until_ready()
        except BaseException:
            self.stop(cell)
            raise
        return cell

    def stop(self, cell: Cell) -> None:
        cell.close()
        self._cells.discard(cell)

    def run(self, program: str, *messages: Mapping[str, Any], file: Path | None = None) -> Outcome:
        """One question, in a cell of its own."""
        with recorded() as outcome:
            cell = self.start(program, file)
            try:
                outcome.replies.extend(cell.ask(*messages))
            finally:
                self.stop(cell)
        return outcome

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Several at a time, and equal items once."""
        self.require()
        distinct = list(dict.fromkeys(items))
        results = dict(zip(distinct, in_threads(work, distinct, self.sandbox.workers or _own_cores()), strict=True))
        return [results[item] for item in items]

    def close(self) -> None:
        for cell in list(self._cells):
            self.stop(cell)


def _own_cores() -> int:
    """A rank's share, or deadlines would depend on how many ranks a machine has."""
    if torch := sys.modules.get("torch"):
        return int(torch.get_num_threads())
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def recorded() -> Iterator[Outcome]:
    """Notes what goes wrong in a cell, instead of raising it."""
    outcome = Outcome()
    try:
        yield outcome
    except Overrun as overrun:
        outcome.overrun = overrun
    except StartFailed as error:
        outcome.fault = f"the sandbox did not start: {error}"


@functools.cache
def _working_walls(backend: Backend, search_path: str | None) -> Walls:
    reasons = {}
    for walls in candidates(backend):
        try:
            if not shutil.which(walls.tool, path=search_path):
                raise StartFailed("not installed")
            with closing(Cell(Sandbox(), walls, "tests")) as cell:
                cell.wait_until_ready()
        except StartFailed as error:
            reasons[walls.tool] = f"  {walls.tool}: {error}"
        else:
            return walls
    advice = (
        "Install bubblewrap 0.7 or later (`apt install bubblewrap`, or from conda-forge). Where user namespaces are "
        "off, load the cluster's Apptainer. To let the model's code act with your own rights, set "
        "sandbox.unsandboxed=true under the component that runs it, as in reward.sandbox.unsandboxed=true."
    )
    raise RunError(
        "\n".join(["What a model writes runs in a sandbox, and none works here:", *reasons.values(), advice])
    )
