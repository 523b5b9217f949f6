"""The aggregate scores of Agarwal et al. 2021, with 95% intervals that hold their level at few seeds.

The paper's bootstrap intervals do not: at 3 seeds they run from the lowest seed to the highest. These take a seed as
the unit, since its scores on several data sets may come from one trained model. No verdict depends on them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[np.float64]
Scores = Sequence[Array]
"""For each task, the scores of its runs, with shape [run]. Tasks may have different numbers of runs."""

_TAIL = 0.025


class Interval(NamedTuple):
    """An estimate and its 95% interval. The ends are None where the data give none."""

    value: float
    low: float | None = None
    high: float | None = None


def mean(scores: Scores) -> float:
    """The mean over runs and then over tasks, so that every task weighs the same."""
    return float(np.mean([runs.mean() for runs in scores]))


def iqm(scores: Scores) -> float:
    """The interquartile mean: of all m scores, floor(m/4) are dropped at each end."""
    return float(_middle_half(np.concatenate(scores)).mean())


def mean_interval(scores: Scores, by_seed: Array) -> Interval:
    """The mean with Student's t interval. `by_seed` [seed, task] holds the seeds that ran on every task."""
    return _t_interval(mean(scores), by_seed.mean(axis=1), len(by_seed))


def iqm_interval(scores: Scores, by_seed: Array) -> Interval:
    """The IQM with Tukey and McLaughlin's interval for a trimmed mean, which takes the spread of winsorised scores.

    Where seeds are dropped it is sqrt(n / (n - 1)) wider than theirs, which covers only 93.5% at 4 to 10 seeds.
    """
    seeds = len(by_seed)
    if seeds < 2:
        return Interval(iqm(scores))
    middle, kept_seeds = _middle_half(by_seed.ravel()), seeds - 2 * (seeds // 4)
    winsorised = by_seed.clip(middle[0], middle[-1]).mean(axis=1)
    widening = by_seed.size / len(middle) / math.sqrt(1 - 1 / kept_seeds)
    if kept_seeds == seeds:  # Student's interval is then exact.
        widening *= math.sqrt(1 - 1 / seeds)
    return _t_interval(iqm(scores), widening * winsorised, kept_seeds)


def prob_improvement(ours: Scores, theirs: Scores) -> Interval:
    """The chance that one of our runs beats one of theirs on a random task. A tie counts half.

    Its variance is at most that of a share of min(n) independent pairs, so it gets that share's interval.
    """
    by_task = [(np.sign(x[:, None] - y[None, :]).mean() + 1) / 2 for x, y in zip(ours, theirs, strict=True)]
    chance, seeds = np.array(np.mean(by_task)), min(map(len, [*ours, *theirs]))
    if seeds < 2:
        return Interval(float(chance))
    return Interval(float(chance), *map(float, _clopper_pearson(chance, seeds)))


def performance_profile(scores: Scores, thresholds: Array) -> tuple[Array, Array, Array]:
    """For each threshold, the share of runs that score strictly above it, and the ends of its pointwise band."""
    shares = np.mean([(runs[:, None] > thresholds).mean(axis=0) for runs in scores], axis=0)
    return shares, *_clopper_pearson(shares, min(map(len, scores)))


def _middle_half(scores: Array) -> Array:
    dropped = len(scores) // 4
    return np.sort(scores)[dropped : len(scores) - dropped]


def _t_interval(value: float, by_seed: Array, kept_seeds: int) -> Interval:
    """Seeds that all score the same show nothing of how far the next one could lie, so they get no interval."""
    if len(by_seed) < 2 or np.allclose(by_seed, by_seed[0], rtol=1e-12, atol=0):
        return Interval(value)
    margin = float(special.stdtrit(kept_seeds - 1, 1 - _TAIL) * by_seed.std(ddof=1) / math.sqrt(len(by_seed)))
    return Interval(value, value - margin, value + margin)


def _clopper_pearson(shares: Array, trials: int) -> tuple[Array, Array]:
    hits, misses = shares * trials, (1 - shares) * trials
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, _TAIL), 0.0)
    high = np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - _TAIL), 1.0)
    return low, high
