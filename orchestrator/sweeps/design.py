"""A design is the checked description of a grid or a study. It is cheap, and touches no folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from orchestrator.config.compose import Composed
from orchestrator.sweeps.axes import Point, folder_name, points, spelled
from orchestrator.sweeps.maker import Maker
from orchestrator.sweeps.plan import FixedRuns, Plan


class Design(Protocol):
    kind: ClassVar[str]

    @property
    def parallel(self) -> int | None:
        """How many runs it has use for at once."""

    def points(self) -> list[Point]:
        """Those whose configs are checked before anything starts."""

    def check(self, configs: Mapping[str, Composed]) -> None:
        """Refuse what the design can do nothing with, given the config of each of `points` by its label."""

    def describe(self) -> str: ...

    def plan(self, maker: Maker) -> Plan: ...


@dataclass(frozen=True)
class Grid:
    axes: dict[str, list[Any]]
    kind: ClassVar[str] = "grid"

    @property
    def parallel(self) -> int:
        return min(len(self.points()), 100)

    def points(self) -> list[Point]:
        return points(self.axes)

    def check(self, configs: Mapping[str, Composed]) -> None: ...

    def describe(self) -> str:
        axes = " by ".join(f"{key}={','.join(map(spelled, values))}" for key, values in self.axes.items())
        return f"A grid of {len(self.points())} runs: {axes}." if axes else "A grid of one run."

    def plan(self, maker: Maker) -> Plan:
        return FixedRuns([maker.run(folder_name(point), point, swept=point) for point in self.points()])
