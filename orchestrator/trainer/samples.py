"""What a rank is sent of an episode: arrays, and no task, text or score."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from components.types import Source, TokenSequence
from orchestrator.trainer.channel import sendable


@sendable
@dataclass(frozen=True, eq=False)
class Tokens:
    """An episode as a forward pass needs it."""

    parts: Sequence[TokenSequence]
    length: int
    """How many of its tokens were sampled. Every output of a model has an entry for each."""
    group: int = field(default=0, kw_only=True)
    succeeded: bool = field(default=False, kw_only=True)
    hinted_parts: Sequence[TokenSequence] = field(default=(), kw_only=True)
    """The same tokens after the episode's `teacher_prompt`, if it has one."""

    def sequences(self) -> Sequence[TokenSequence]:
        return self.parts

    def as_input(self, *, hinted: bool = False) -> "Tokens":
        """No more than a model reads."""
        parts = self.hinted_parts if hinted and self.hinted_parts else self.parts
        return Tokens(parts, self.length, group=self.group, succeeded=self.succeeded)


@sendable
@dataclass(frozen=True, eq=False)
class TrainingSample(Tokens):
    """An episode as a loss needs it. Each array has an entry for each sampled token."""

    sampler_logprobs: np.ndarray
    advantages: np.ndarray
    fixed: Sequence[np.ndarray]
    """What was computed before the update, in the order of the loss's `fixed_needs`."""
    weight: float
    """Of each of its tokens in the optimiser step's loss."""
    success_rate: float
    source: Source
    has_gradient: bool
    """False where the loss promises that it adds nothing, since its advantages are all zero."""


@sendable
@dataclass(frozen=True, eq=False)
class OutputGradients(Tokens):
    """An episode with the gradient of a loss with respect to each of a model's outputs for it."""

    gradients: Sequence[np.ndarray]

    @property
    def has_gradient(self) -> bool:
        return any(map(np.any, self.gradients))


PLACEHOLDER = Tokens([TokenSequence(np.zeros(2, np.int32), [(1, 2)], np.ones(1, np.float32))], length=1)
"""For a rank that has nothing to compute, but has to take part in the other ranks' collectives."""
