"""A spec is the checked description of a grid or a study. It is cheap, and touches no folder."""

from collections.abc import Mapping
from typing import ClassVar, Protocol

from orchestrator.config.compose import Composed
from orchestrator.sweeps.spec.axes import Point


class SweepSpec(Protocol):
    kind: ClassVar[str]

    @property
    def parallel(self) -> int | None:
        """How many runs it has use for at once."""

    def points(self) -> list[Point]:
        """Those whose configs are checked before anything starts."""

    def check(self, configs: Mapping[str, Composed]) -> None:
        """Refuse what the spec can do nothing with, given the config of each of `points` by its label."""

    def describe(self) -> str: ...
