"""A search says which runs are wanted. It keeps nothing that it could not read again from its folder."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence

from orchestrator.runs.folder import RunFolder, Status


class Search(ABC):
    @abstractmethod
    def runs(self) -> Sequence[RunFolder]:
        """Those that it is waiting for."""

    def review(self, is_over: Callable[[RunFolder], bool]) -> None:  # noqa: B027
        """Take note of what the runs have done since the last call."""

    def grow(self) -> bool:
        """There is a free slot: add to `runs`. Returns False if nothing can be added now."""
        return False

    @abstractmethod
    def conclude(self) -> tuple[Status, str]:
        """Called when nothing is running and nothing can be added."""


class FixedRuns(Search):
    """A grid, or one run."""

    def __init__(self, runs: Sequence[RunFolder]) -> None:
        self._runs = runs

    def runs(self) -> Sequence[RunFolder]:
        return self._runs

    def conclude(self) -> tuple[Status, str]:
        counts = Counter(run.status()[0] for run in self._runs)
        if counts[Status.FAILED]:
            return Status.FAILED, f"{counts[Status.FAILED]} of {len(self._runs)} runs failed"
        if unfinished := len(self._runs) - counts[Status.FINISHED]:
            return Status.CANCELLED, f"{unfinished} of {len(self._runs)} runs were cancelled"
        return Status.FINISHED, ""
