"""Token hidden reward (Deng et al. 2025). The formula is from a third party's notes, and unconfirmed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Le

from components.advantages.base import AdvantageModifier, Advantages
from components.types import Group
from components.types.needs import HiddenStates, HiddenStatistic, Old

if TYPE_CHECKING:
    from torch import Tensor

_AT_ONCE = 256
"""How many tokens' distributions are held at a time."""


@dataclass(frozen=True)
class Influence(HiddenStatistic):
    """How a gradient step on each token changes the mean log-probability of its group's successes, through the head.

    With u = onehot(token) - the distribution and h the state, it is Σ over successes i of the mean over i's tokens k of
    <u_k, u> <h_k, h>. The shape is (tokens, 2): that sum, and the sum without the token's own episode.
    """

    of_groups = True

    def __call__(self, hidden: HiddenStates) -> Tensor:
        import torch

        spans = list(itertools.pairwise([0, *itertools.accumulate(hidden.lengths)]))
        successes = [span for span, succeeded in zip(spans, hidden.succeeded, strict=True) if succeeded]
        found = hidden.states.new_zeros(len(hidden.states), 2)
        if not successes:
            return found
        with torch.no_grad():
            # The sum of these (vocabulary, width) gradients stands for all pairs of tokens.
            total = torch.zeros(())
            for start, end in successes:
                gradients = (errors.T @ states for errors, states in _chunks(hidden, start, end))
                own = sum(gradients, hidden.states.new_zeros(())) / max(end - start, 1)
                found[start:end, 1] = -_aligned(hidden, start, end, own)
                total = total + own
            return found + _aligned(hidden, 0, len(found), total)[:, None]


def _chunks(hidden: HiddenStates, start: int, end: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields u and h for a few tokens at a time."""
    for first in range(start, end, _AT_ONCE):
        tokens = slice(first, min(first + _AT_ONCE, end))
        errors = -hidden.logits(tokens).softmax(dim=1)
        errors[range(len(errors)), hidden.sampled[tokens]] += 1
        yield errors, hidden.states[tokens]


def _aligned(hidden: HiddenStates, start: int, end: int, gradient: Tensor) -> Tensor:
    import torch

    parts = [((errors @ gradient) * states).sum(dim=1) for errors, states in _chunks(hidden, start, end)]
    return torch.cat([hidden.states.new_zeros(0), *parts])


INFLUENCE = Old(Influence())


@dataclass(frozen=True)
class TokenHiddenReward(AdvantageModifier):
    """A is multiplied by 1 + lean × sign(THR) where |THR| > tau, and by 0 elsewhere. lean > 0 exploits, < 0 explores.

    THR is the token's influence on the likelihood of its group's successes, negated in a failure. tau is the mean
    influence of a success's tokens on the other successes, or 0 if that is negative. A group without any is unchanged.
    """

    lean: Annotated[float, Ge(-1), Le(1)] = 0.1
    needs = (INFLUENCE,)

    def modify(self, groups: Sequence[Group], advantages: Advantages) -> Advantages:
        import numpy as np

        factors: list[float | np.ndarray] = []
        for group in groups:
            on_others = [each.measured[INFLUENCE][:, 1] for each in group.scored if each.succeeded and each.length]
            if not on_others:
                factors += [1.0] * len(group.scored)
                continue
            threshold = max(0.0, float(np.concatenate(on_others).mean())) if len(on_others) > 1 else 0.0
            for episode in group.scored:
                reward = episode.measured[INFLUENCE][:, 0] * (1 if episode.succeeded else -1)
                factors.append((np.abs(reward) > threshold) * (1 + self.lean * np.sign(reward)))
        return [own * factor for own, factor in zip(advantages, factors, strict=True)]
