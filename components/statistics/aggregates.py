"""Aggregate scores with stratified bootstrap intervals (Agarwal et al. 2021).

These describe. With few seeds their percentile intervals are too narrow, so they never decide a comparison.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Scores = Sequence[Array]
"""By task, the scores of its runs along the last axis. Tasks may have different numbers of runs."""


class Interval(NamedTuple):
    """An estimate and its 95% interval. The ends are None where the data give none."""

    value: float
    low: float | None = None
    high: float | None = None


def mean(scores: Scores) -> Array:
    """Every task weighs the same."""
    return np.mean([runs.mean(axis=-1) for runs in scores], axis=0)


def iqm(scores: Scores) -> Array:
    """The interquartile mean: of all m scores, floor(m/4) are dropped at each end."""
    pooled = np.sort(np.concatenate(scores, axis=-1), axis=-1)
    dropped = pooled.shape[-1] // 4
    return pooled[..., dropped : pooled.shape[-1] - dropped].mean(axis=-1)


def stratified_bootstrap(scores: Scores, statistic: Callable[[Scores], Array], draws: int = 50_000) -> Interval:
    """Runs are resampled within each task."""
    if not _has_repeats(scores):
        return Interval(float(statistic(scores)))
    rng = np.random.default_rng(0)
    return _percentiles(statistic(scores), statistic([rng.choice(runs, (draws, len(runs))) for runs in scores]))


def prob_improvement(ours: Scores, theirs: Scores, draws: int = 2_000) -> Interval:
    """The chance that one of our runs beats one of theirs on a random task. A tie counts half."""
    rng = np.random.default_rng(0)
    observed, resampled = [], []
    for x, y in zip(ours, theirs, strict=True):
        wins = (np.sign(x[:, None] - y[None, :]) + 1) / 2
        observed.append(wins.mean())
        resampled.append(((_weights(rng, len(x), draws) @ wins) * _weights(rng, len(y), draws)).sum(axis=-1))
    if not (_has_repeats(ours) and _has_repeats(theirs)):
        return Interval(float(np.mean(observed)))
    return _percentiles(np.mean(observed), np.mean(resampled, axis=0))


def performance_profile(scores: Scores, thresholds: Array, draws: int = 2_000) -> tuple[Array, Array, Array]:
    """For each threshold, the share of runs that score strictly above it, and the ends of its pointwise band."""
    rng = np.random.default_rng(0)
    above = [runs[:, None] > thresholds for runs in scores]
    resampled = np.mean([_weights(rng, len(task), draws) @ task for task in above], axis=0)
    low, high = np.percentile(resampled, [2.5, 97.5], axis=0)
    return np.mean([task.mean(axis=0) for task in above], axis=0), low, high


def _weights(rng: np.random.Generator, runs: int, draws: int) -> Array:
    """[draw, run]: the share of a resample that each run makes up."""
    return rng.multinomial(runs, np.full(runs, 1 / runs), draws) / runs


def _has_repeats(scores: Scores) -> bool:
    return all(len(runs) > 1 for runs in scores)


def _percentiles(value: Array | np.floating, resampled: Array) -> Interval:
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Interval(float(value), float(low), float(high))
