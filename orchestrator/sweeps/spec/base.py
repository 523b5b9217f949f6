"""The interface that the specs of grids, studies and recipes share."""

from collections.abc import Mapping
from typing import ClassVar, Protocol

from orchestrator.config.compose import Composed
from orchestrator.sweeps.spec.axes import Point


class SweepSpec(Protocol):
    """The checked description of a sweep. It is cheap to build, and neither reads nor writes any run folder."""

    kind: ClassVar[str]

    @property
    def parallel(self) -> int | None:
        """The largest number of runs that the sweep can use at once."""

    def points(self) -> list[Point]:
        """Returns the points whose configs are checked before any run starts."""

    def check(self, configs: Mapping[str, Composed]) -> None:
        """Refuses configs that this sweep cannot use. `configs` has one for each of `points`, by its label."""

    def describe(self) -> str: ...
