"""Reducing a forward pass's hidden states on the rank that has them, so that only the result is sent."""

import functools
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from components.models.fast.chunked_head import Head
from components.models.logprobs import Forward
from components.types.needs import HiddenStates, HiddenStatistic


def reduced(
    statistic: HiddenStatistic, done: Forward, lengths: Sequence[int], facts: Sequence[tuple[int, bool]]
) -> Tensor:
    """`facts` has each episode's group, and whether it succeeded. The episodes of a group stand side by side."""
    states, sampled = done.through(lambda states: states), done.sampled()
    # The plain computation has every place's logits already. Otherwise they are computed for a slice at a time.
    whole = None if isinstance(done.head, Head) else done.of_sampled(done.head)

    def logits(first: int, last: int, tokens: slice) -> Tensor:
        if isinstance(done.head, Head):
            return done.head.logits(states[first:last][tokens].to(done.dtype)).float()
        assert whole is not None
        return whole[first:last][tokens].float()

    starts, results = [0, *itertools.accumulate(lengths)], []
    for _, run in itertools.groupby(
        range(len(lengths)), lambda index: facts[index][0] if statistic.of_groups else index
    ):
        own = list(run)
        first, last = starts[own[0]], starts[own[-1] + 1]
        hidden = HiddenStates(
            states[first:last],
            sampled[first:last],
            [lengths[index] for index in own],
            [facts[index][1] for index in own],
            functools.partial(logits, first, last),
        )
        results.append(statistic(hidden))
    return torch.cat(results)
