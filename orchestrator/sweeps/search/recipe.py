"""Runs the stages of a recipe in order. A stage's folder is named by a hash of its inputs, so no stage runs twice."""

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
class _StageNode:
    """One stage at one point of the grid, with the stages that it reads."""

    point: Point
    stage: Stage
    inputs: Mapping[str, str]
    """The folder name of each earlier stage that it reads, by the stage's name."""
    is_last: bool
    depends_on: Mapping[str, Any]


class RecipeSearch(Search):
    def __init__(self, factory: RunFactory) -> None:
        self._factory, self._request = factory, factory.request
        self._nodes: dict[str, _StageNode] = {}
        self._created: dict[str, RunFolder] = {}
        self._last_stages: list[str] = []
        for point in points(self._request.axes):
            names: dict[str, str] = {}
            for stage in (chain := self._request.stages(point)):
                inputs = {earlier: names[earlier] for earlier, _ in stage.inputs.values()}
                config = self._request.compose(point | {STAGE: stage.name}).config
                read = {key: [inputs[earlier], rest] for key, (earlier, rest) in stage.inputs.items()}
                identity = StageIdentity(stage, config, read)
                depends_on = identity.settings()
                name = names[stage.name] = identity.folder_name(factory.root, depends_on)
                self._nodes.setdefault(name, _StageNode(point, stage, inputs, stage is chain[-1], depends_on))
            self._last_stages.append(name)
        StudyFolder(factory.root).update(stages=list(self._nodes), results=list(dict.fromkeys(self._last_stages)))
        self.review(lambda run: True)

    def runs(self) -> Sequence[RunFolder]:
        return list(self._created.values())

    def review(self, is_over: Callable[[RunFolder], bool]) -> None:
        for name, node in self._nodes.items():
            inputs = [self._created.get(folder) for folder in node.inputs.values()]
            is_ready = all(run and is_over(run) and run.record()["status"] == Status.FINISHED for run in inputs)
            if name not in self._created and is_ready:
                folders = {stage: self._factory.root / folder for stage, folder in node.inputs.items()}
                compose = functools.partial(self._request.compose, node.point | {STAGE: node.stage.name}, folders)
                fields = {"stage": node.stage.name, "feeds_a_stage": not node.is_last, "swept": node.point}
                fields |= {"depends_on": node.depends_on}
                self._created[name] = self._factory.run_composed(name, compose, node.stage.kind, **fields)

    def grow(self) -> bool:
        before = len(self._created)
        self.review(lambda run: not run.is_held())
        return len(self._created) > before

    def conclude(self) -> tuple[Status, str]:
        status, _ = FixedRuns(self.runs()).conclude()
        unfinished = [
            (name, *run.status()) for name, run in self._created.items() if run.status()[0] != Status.FINISHED
        ]
        return status, "; ".join(f"the stage {name} is {own}: {reason}" for name, own, reason in unfinished)
