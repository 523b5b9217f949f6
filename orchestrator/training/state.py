"""What a run has to remember between steps, besides weights and optimisers."""

import copy
from dataclasses import dataclass, field
from typing import Any

from components.rewards.scoring.scorer import Scorer
from components.types import Group, Stateful
from orchestrator.config.job import Job
from orchestrator.training.metrics import Metrics
from orchestrator.training.reference_cache import ReferenceCache
from orchestrator.training.savable import require_savable

Snapshot = dict[str, dict[str, Any]]


@dataclass
class Completed:
    """The last step that ran to its end: what a checkpoint holds, even if the next step is under way."""

    step: int
    metrics: Metrics
    states: Snapshot
    groups: list[Group] = field(default_factory=list)


class ComponentStates:
    """Every component that has state, by the name that checkpoints know it by."""

    def __init__(self, job: Job, scorer: Scorer, reference_cache: ReferenceCache) -> None:
        scoring: dict[str, object] = {f"algo.{name}": slot for name, slot in job.algo.slots().items()}
        scoring |= scorer.rewards
        named: dict[str, object] = {"curriculum": job.curriculum, "guidance": job.guidance, "rollout": job.rollout}
        named |= {**scoring, **job.selection.slots(), "reference": reference_cache}
        self._components = {name: item for name, item in named.items() if isinstance(item, Stateful)}
        self._scoring = [name for name in scoring if name in self._components]
        self._is_checked = False

    def snapshot(self) -> Snapshot:
        states = {name: component.state_dict() for name, component in self._components.items()}
        if not self._is_checked:  # The first is taken before step 1, when nothing has been spent yet.
            require_savable(states)
            self._is_checked = True
        return {name: copy.deepcopy(state) for name, state in states.items()}

    def restore(self, snapshot: Snapshot) -> None:
        for name, component in self._components.items():
            component.load_state_dict(copy.deepcopy(snapshot[name]))

    def undo_evaluation(self, snapshot: Snapshot) -> None:
        """It may have changed a reward's or an estimator's state, and training must not feel that."""
        for name in self._scoring:
            self._components[name].load_state_dict(copy.deepcopy(snapshot[name]))
