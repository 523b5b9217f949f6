"""The spec of a recipe, or of a grid of recipes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from components.errors import ConfigError
from orchestrator.config.compose import Composed
from orchestrator.recipes.stages import STAGE
from orchestrator.sweeps.spec.axes import MAX_RUNS, Point, points
from orchestrator.sweeps.spec.request import Request


@dataclass(frozen=True)
class RecipeSpec:
    request: Request
    kind: ClassVar[str] = "recipe"

    @property
    def parallel(self) -> int:
        return min(len(points(self.request.axes)), 100)

    def points(self) -> list[Point]:
        assert self.request.recipe
        chains = points(self.request.axes)
        if len(chains) * len(self.request.recipe["stages"]) > MAX_RUNS:
            raise ConfigError(f"This grid has over {MAX_RUNS:,} stages in all. Make it smaller.")
        return [point | {STAGE: stage.name} for point in chains for stage in self.request.stages(point)]

    def check(self, configs: Mapping[str, Composed]) -> None: ...

    def describe(self) -> str:
        assert self.request.recipe
        form = {"small": " in its small form", "paper": " with its paper's settings"}.get(
            self.request.recipe["size"], ""
        )
        axes = self.request.axes
        grid = f", for {len(points(axes))} settings of {', '.join(axes)}" if axes else ""
        return f"The recipe {self.request.name}{form}{grid}: {', then '.join(self.request.recipe['stages'])}."
