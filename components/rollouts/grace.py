"""Training GRACE's discriminator (Khalifa et al. 2023) on steps of wrong solutions, aligned with the reference."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.judges.spec import RewardModelSpec
from components.models.run_context import RunContext
from components.rewards.scoring.failures import refuse_tasks
from components.rollouts.group import GroupRollout
from components.rollouts.preference_pairs import as_pair
from components.types import AuxiliaryBatch, Group, Task

if TYPE_CHECKING:
    import numpy as np

    from components.judges.classifiers import Embedder

_SAME_ABOVE, _GAP, _HIGHEST_COST = 0.8, 0.5, 3.0
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")

Alignment = list[tuple[int | None, int | None]]
"""Pairs of a sampled step and a reference step, by index. None stands for a gap."""


@dataclass(frozen=True)
class GraceSamples(GroupRollout):
    """Trains `models.discriminator` to rank a reference's step above the sampled step that took its place.

    A wrong solution is aligned with the row's at the least cost: 0 for two steps whose cosine is at least 0.8, else
    1 - cosine, and 0.5 for a gap. Above 3 it is discarded. An extra step loses to the next reference step, and the
    first step whose last number differs from its partner's loses to that.
    """

    embedder: RewardModelSpec
    delimiter: str = "\n"
    roles = ("discriminator",)
    single_turn_only = True

    def check(self, tasks: Sequence[Task]) -> None:
        faults = [(task, "it has no solution") for task in tasks if not (task.solution or "").strip()]
        refuse_tasks(faults, "grace has no reference steps", "Give each row a worked `solution`.")

    def auxiliary_batches(
        self, sampled: Sequence[Group], kept: Sequence[Group], run_context: RunContext
    ) -> list[AuxiliaryBatch]:
        model, pairs = run_context.role("discriminator"), []
        for group in sampled:
            reference = self._steps(group.task.solution or "")
            for response in dict.fromkeys(each.response for each in group.scored if not each.score.solved):
                if not (steps := self._steps(response)):
                    continue
                cost, alignment = align(self._cosines(steps, reference))
                if cost > _HIGHEST_COST:
                    continue
                for prefix, *ranked in step_pairs(steps, reference, alignment):
                    texts = (self.delimiter.join([*prefix, step]) for step in ranked)
                    pairs.append(as_pair(*(model.encode_for_head(group.task, text) for text in texts)))
        return [AuxiliaryBatch(pairs, model="discriminator")]

    def _steps(self, solution: str) -> list[str]:
        return [step.strip() for step in solution.split(self.delimiter) if step.strip()]

    def _cosines(self, steps: Sequence[str], reference: Sequence[str]) -> np.ndarray:
        vectors = self._embed.unit_vectors([*steps, *reference])
        return vectors[: len(steps)] @ vectors[len(steps) :].T

    @functools.cached_property
    def _embed(self) -> Embedder:
        from components.judges.classifiers import Embedder

        return Embedder(self.embedder)


def align(cosines: np.ndarray) -> tuple[float, Alignment]:
    """Needleman-Wunsch, from the cosines of shape (sampled steps, reference steps). Returns the cost as well."""
    best: dict[tuple[int, int], tuple[float, Alignment]] = {(0, 0): (0.0, [])}
    rows, columns = cosines.shape
    for row, column in ((row, column) for row in range(rows + 1) for column in range(columns + 1) if row or column):
        moves: list[tuple[tuple[int, int], float, tuple[int | None, int | None]]] = []
        if row and column:
            cosine = float(cosines[row - 1, column - 1])
            moves.append(((row - 1, column - 1), 0.0 if cosine >= _SAME_ABOVE else 1 - cosine, (row - 1, column - 1)))
        if row:
            moves.append(((row - 1, column), _GAP, (row - 1, None)))
        if column:
            moves.append(((row, column - 1), _GAP, (None, column - 1)))
        before, cost, pair = min(moves, key=lambda move: best[move[0]][0] + move[1])
        best[row, column] = best[before][0] + cost, [*best[before][1], pair]
    return best[rows, columns]


def step_pairs(
    steps: Sequence[str], reference: Sequence[str], alignment: Alignment
) -> Iterator[tuple[list[str], str, str]]:
    """Yields a prefix of steps, the right next step, and a wrong one."""
    prefix: list[str] = []
    for place, (own, theirs) in enumerate(alignment):
        if own is None:
            prefix.append(reference[theirs or 0])
        elif theirs is None:
            if (later := next((index for _, index in alignment[place:] if index is not None), None)) is not None:
                yield list(prefix), reference[later], steps[own]
        elif _last_number(steps[own]) == _last_number(reference[theirs]):
            prefix.append(steps[own])
        else:
            yield list(prefix), reference[theirs], steps[own]
            return


def _last_number(step: str) -> float | None:
    numbers = _NUMBER.findall(step)
    return float(numbers[-1].replace(",", "")) if numbers else None
