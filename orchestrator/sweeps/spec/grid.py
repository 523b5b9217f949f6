"""The spec of a grid: one run for each combination of the swept values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from orchestrator.config.compose import Composed
from orchestrator.config.override_text import override_text
from orchestrator.sweeps.spec.axes import Point, points


@dataclass(frozen=True)
class GridSpec:
    axes: dict[str, list[Any]]
    kind: ClassVar[str] = "grid"

    @property
    def parallel(self) -> int:
        return min(len(self.points()), 100)

    def points(self) -> list[Point]:
        return points(self.axes)

    def check(self, configs: Mapping[str, Composed]) -> None: ...

    def describe(self) -> str:
        axes = " by ".join(f"{key}={','.join(map(override_text, values))}" for key, values in self.axes.items())
        return f"A grid of {len(self.points())} runs: {axes}." if axes else "A grid of one run."
