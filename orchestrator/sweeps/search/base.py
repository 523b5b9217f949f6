"""The interface of a search, and the search that runs a fixed list."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence

from orchestrator.runs.folder import RunFolder, Status


class Search(ABC):
    """Decides which runs are needed. All of its state can be read back from the sweep's folder."""

    @abstractmethod
    def runs(self) -> Sequence[RunFolder]:
        """Returns the runs whose results the search is waiting for."""

    def review(self, is_over: Callable[[RunFolder], bool]) -> None:  # noqa: B027
        """Updates the search with what the runs have done since the last call."""

    def grow(self) -> bool:
        """Adds to `runs` when the executor has a free slot, and returns False if nothing can be added now."""
        return False

    @abstractmethod
    def conclude(self) -> tuple[Status, str]:
        """Returns the final status and its reason, once nothing is running and nothing can be added."""


class FixedRuns(Search):
    """A fixed list of runs: those of a grid, or a single run on SLURM."""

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
