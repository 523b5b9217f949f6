"""A reward model whose hidden states say whether a response is on its way to a good end (Nath et al. 2024)."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.losses.base import Term, TokenStats
from components.losses.pairs import Pair, ranking_loss
from components.losses.reward_models import RewardModelLoss
from components.models.run_context import RunContext
from components.types import Group, Turn
from components.types.needs import Need, Prepared
from components.utils.bounds import NonNegative, PositiveInt
from components.utils.hidden_statistics import States
from components.utils.seeds import derive_seed

if TYPE_CHECKING:
    from torch import Tensor

DRAWS = Prepared("drawn positions")
"""For each token, how often it was drawn as a source, as a goal, and for the comparison of the two responses."""


@dataclass(frozen=True)
class GoalConditioned(RewardModelLoss):
    """L = Bradley-Terry + weight × (-log P - log(1 - N)), where P and N are means of sigmoid(cosine) of hidden states.

    `draws` pairs of positions in the chosen response give a source, the earlier, and a goal. P is over all sources with
    all goals. N is over as many fresh positions of the chosen response with as many of the rejected one.
    """

    weight: NonNegative = 0.5
    draws: PositiveInt = 16
    more_needs = (Need.VALUES, States(), DRAWS)

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        import numpy as np

        for episode in (episode for group in groups for episode in group.scored):
            # A reward model's episode has one trained token, and this loss reads the states of the whole response.
            episode.turns, episode.opening = [Turn(max(1, episode.response_start), episode.turns[-1].end)], 0
            rng = random.Random(derive_seed(episode.seed, episode.task.id, episode.response, "positions"))
            counts = episode.measured[DRAWS] = np.zeros((episode.length, 3))
            for _ in range(self.draws):
                source, goal = sorted(rng.choices(range(episode.length), k=2))
                counts[[source, goal, rng.randrange(episode.length)], [0, 1, 2]] += 1
        super().prepare(groups, run_context)

    def of_pair(self, tokens: TokenStats, pair: Pair) -> Term:
        is_last = tokens.episode.diff(append=tokens.episode[-1:] + 1) != 0
        margin = pair.difference(tokens[Need.VALUES][:, 0] * is_last * tokens.lengths)
        states = tokens[States()] / tokens[States()].norm(dim=1, keepdim=True).clamp(min=1e-12)
        source, goal, compared = tokens[DRAWS].unbind(dim=1)
        contrast = margin.new_zeros(len(margin))
        for group in tokens.group[pair.chosen].unique():
            own = tokens.group == group
            chosen, rejected = own & pair.chosen, own & pair.rejected
            positive = _mean_similarity(states, source * chosen, goal * chosen)
            negative = _mean_similarity(states, compared * chosen, compared * rejected)
            contrast = contrast - own * (positive.log() + (-negative).log1p())
        return pair.term(ranking_loss(margin) + self.weight * contrast, margin)


def _mean_similarity(states: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The mean sigmoid(cosine) over all pairs of two multisets of tokens, given as how often each is in them."""
    similarity = (states[first > 0] @ states[second > 0].T).sigmoid()
    return first[first > 0] @ similarity @ second[second > 0] / (first.sum() * second.sum())
