"""A recipe as a search for the driver. A stage's folder is named by all that it depends on, so none is run twice."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.recipes.stage_identity import StageIdentity
from orchestrator.recipes.stages import STAGE, Stage
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.search.base import FixedRuns, Search
from orchestrator.sweeps.search.run_factory import RunFactory
from orchestrator.sweeps.spec.axes import Point, points


@dataclass(frozen=True)
class _Link:
    point: Point
    stage: Stage
    inputs: Mapping[str, str]
    """By stage, the name of its folder."""
    is_last: bool
    depends_on: Mapping[str, Any]


class RecipeSearch(Search):
    def __init__(self, factory: RunFactory) -> None:
        self._factory, self._request = factory, factory.request
        self._links: dict[str, _Link] = {}
        self._made: dict[str, RunFolder] = {}
        self._ends: list[str] = []
        for point in points(self._request.axes):
            names: dict[str, str] = {}
            for stage in (chain := self._request.stages(point)):
                inputs = {earlier: names[earlier] for earlier, _ in stage.inputs.values()}
                config = self._request.compose(point | {STAGE: stage.name}).config
                read = {key: [inputs[earlier], rest] for key, (earlier, rest) in stage.inputs.items()}
                identity = StageIdentity(stage, config, read)
                depends_on = identity.settings()
                name = names[stage.name] = identity.folder_name(factory.root, depends_on)
                self._links.setdefault(name, _Link(point, stage, inputs, stage is chain[-1], depends_on))
            self._ends.append(name)
        StudyFolder(factory.root).update(stages=list(self._links), results=list(dict.fromkeys(self._ends)))
        self.review(lambda run: True)

    def runs(self) -> Sequence[RunFolder]:
        return list(self._made.values())

    def review(self, is_over: Callable[[RunFolder], bool]) -> None:
        for name, link in self._links.items():
            inputs = [self._made.get(folder) for folder in link.inputs.values()]
            is_ready = all(run and is_over(run) and run.record()["status"] == Status.FINISHED for run in inputs)
            if name not in self._made and is_ready:
                folders = {stage: self._factory.root / folder for stage, folder in link.inputs.items()}
                compose = functools.partial(self._request.compose, link.point | {STAGE: link.stage.name}, folders)
                fields = {"stage": link.stage.name, "feeds_a_stage": not link.is_last, "swept": link.point}
                fields |= {"depends_on": link.depends_on}
                self._made[name] = self._factory.run_composed(name, compose, link.stage.kind, **fields)

    def grow(self) -> bool:
        before = len(self._made)
        self.review(lambda run: not run.is_held())
        return len(self._made) > before

    def conclude(self) -> tuple[Status, str]:
        status, _ = FixedRuns(self.runs()).conclude()
        unfinished = [(name, *run.status()) for name, run in self._made.items() if run.status()[0] != Status.FINISHED]
        return status, "; ".join(f"the stage {name} is {own}: {reason}" for name, own, reason in unfinished)
