"""Which method won, for a number of seeds that was fixed beforehand.

Every pair is tested, Holm's correction is applied over all pairs, and a winner has to beat each of the others.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from components.statistics.aggregates import Array
from components.statistics.significance import holm, permutation_p, smallest_permutation_p, welch_p


class Method(StrEnum):
    WELCH = "Welch's t-test"
    PERMUTATION = "permutation test"


@dataclass(frozen=True)
class Pair:
    ahead: str
    behind: str
    difference: float
    """Of the means; never negative."""
    test: Method
    p: float
    adjusted_p: float
    differs: bool


@dataclass(frozen=True)
class Verdict:
    winner: str | None
    pairs: list[Pair]
    """Best method first. A method with one seed is in no pair."""


def judge(scores: Mapping[str, Sequence[float]], alpha: float = 0.05) -> Verdict:
    """`scores` holds each method's score for each seed. Higher is better."""
    # Scores that are equal but for rounding must not pass for a tiny spread, which would make any gap significant.
    samples = {name: np.array([float(f"{score:.12g}") for score in held]) for name, held in scores.items()}
    names = sorted((name for name in samples if len(samples[name]) > 1), key=lambda name: -samples[name].mean())
    if len(names) < 2:
        return Verdict(None, [])
    tested = [samples[name] for name in names]
    test, p = choose_test([len(sample) for sample in tested], alpha), pairwise_p(tested, alpha)
    pairs = []
    for (ahead, behind), raw, adjusted in zip(
        itertools.combinations(names, 2), p.tolist(), holm(p).tolist(), strict=True
    ):
        x, y = samples[ahead], samples[behind]
        used = test if np.ptp(x) or np.ptp(y) else Method.PERMUTATION
        pairs.append(Pair(ahead, behind, float(x.mean() - y.mean()), used, raw, adjusted, adjusted <= alpha))
    beaten = sum(pair.differs for pair in pairs if pair.ahead == names[0])
    return Verdict(names[0] if beaten == len(scores) - 1 else None, pairs)


def choose_test(seeds: Sequence[int], alpha: float) -> Method:
    """The permutation test assumes no shape, so it is preferred wherever it can pass Holm's strictest threshold."""
    pairs = list(itertools.combinations(seeds, 2))
    reachable = all(smallest_permutation_p(nx, ny) <= alpha / len(pairs) for nx, ny in set(pairs))
    return Method.PERMUTATION if reachable else Method.WELCH


def pairwise_p(samples: Sequence[Array], alpha: float) -> Array:
    """[..., pair]: unadjusted p-values, in the order of `itertools.combinations`."""
    welch = choose_test([sample.shape[-1] for sample in samples], alpha) is Method.WELCH
    columns = []
    for x, y in itertools.combinations(samples, 2):
        p = welch_p(x, y) if welch else permutation_p(x, y)
        undefined = np.isnan(p)
        columns.append(np.where(undefined, permutation_p(x, y), p) if undefined.any() else p)
    return np.stack(columns, axis=-1)
