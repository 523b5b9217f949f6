"""Decides which method won, for a number of seeds that was fixed beforehand.

Every pair is tested, Holm's correction is applied over all pairs, and a winner has to beat each of the others.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from components.statistics.aggregates import Array
from components.statistics.significance import difference_p, holm, largest_share, without_rounding_noise


class Method(StrEnum):
    WELCH = "conservative Welch's t-test"
    PERMUTATION = "permutation test"


@dataclass(frozen=True)
class Pair:
    ahead: str
    behind: str
    difference: float
    """The difference between the two means, which is never negative."""
    test: Method
    p: float
    adjusted_p: float
    differs: bool


@dataclass(frozen=True)
class Verdict:
    winner: str | None
    pairs: list[Pair]
    """The tested pairs, with those of the best method first. A method with one seed is in no pair."""


def judge(scores: Mapping[str, Sequence[float]], alpha: float = 0.05) -> Verdict:
    """Tests every pair of methods. `scores` holds each method's score for each seed, and higher is better."""
    samples = {name: without_rounding_noise(held) for name, held in scores.items()}
    names = sorted((name for name in samples if len(samples[name]) > 1), key=lambda name: -samples[name].mean())
    if len(names) < 2:
        return Verdict(None, [])
    p = pairwise_p([samples[name] for name in names])
    pairs = []
    for (ahead, behind), raw, adjusted in zip(
        itertools.combinations(names, 2), p.tolist(), holm(p).tolist(), strict=True
    ):
        x, y = samples[ahead], samples[behind]
        used = Method.WELCH if np.ptp(x) or np.ptp(y) else Method.PERMUTATION
        pairs.append(Pair(ahead, behind, float(x.mean() - y.mean()), used, raw, adjusted, adjusted <= alpha))
    beaten = sum(pair.differs for pair in pairs if pair.ahead == names[0])
    return Verdict(names[0] if beaten == len(scores) - 1 else None, pairs)


def pairwise_p(samples: Sequence[Array]) -> Array:
    """[..., pair]: unadjusted p-values, in the order of `itertools.combinations`."""
    return np.stack([difference_p(x, y) for x, y in itertools.combinations(samples, 2)], axis=-1)


def possible_failures(scores: Mapping[str, Sequence[float]], winner: str, alpha: float) -> str:
    """Returns a caveat for the winner: the share of its runs that could collapse without these seeds showing it."""
    runner_up = max(np.mean(held) for name, held in scores.items() if name != winner)
    seeds, failed = len(scores[winner]), sum(bool(score < runner_up) for score in scores[winner])
    share = math.ceil(100 * largest_share(failed, seeds, alpha))
    return (
        f"{failed or 'None'} of the winner's {seeds} seeds did worse than the runner-up's mean, but up to {share}% of "
        f"its runs could (at {100 * (1 - alpha):g}% confidence). If those collapse, its mean may be no better."
    )
