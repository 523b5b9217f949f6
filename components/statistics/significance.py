"""A two-sided test of whether two methods differ in their mean over seeds.

Seeds lie along the last axis. Any axes before it are separate experiments, which is how the test is simulated.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from components.statistics.aggregates import Array


def difference_p(x: Array, y: Array) -> Array:
    """The p-value of Welch's statistic with min(n) - 1 degrees of freedom.

    For normal scores this holds its level whatever the two spreads are. With few seeds, neither Welch's own degrees
    of freedom nor a permutation test does. Where neither sample varies there is no spread to judge a gap by, and the
    exact permutation test stands in.
    """
    nx, ny = x.shape[-1], y.shape[-1]
    error = np.sqrt(variance(x) / nx + variance(y) / ny)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = (x.mean(axis=-1) - y.mean(axis=-1)) / error
    exact = np.where(x[..., 0] == y[..., 0], 1.0, separation_p(nx, ny))
    return np.where(error > 0, 2 * special.stdtr(min(nx, ny) - 1, -np.abs(t)), exact)


def separation_p(nx: int, ny: int) -> float:
    """The chance that shuffled labels put all scores of one method above all of the other, in either order."""
    return 2 / math.comb(nx + ny, nx)


def largest_share(seen: Array | int, seeds: int, alpha: float) -> Array:
    """The largest share of runs that may have an outcome which `seen` of the seeds had, at confidence 1 - alpha.

    It is Clopper and Pearson's one-sided bound. For an outcome that no seed had, it is 1 - alpha^(1/seeds).
    """
    return np.where(seen < seeds, special.betaincinv(seen + 1, seeds - seen, 1 - alpha), 1.0)


def holm(p: Array) -> Array:
    """Holm's adjusted p-values, along the last axis."""
    order = np.argsort(p, axis=-1)
    scaled = np.take_along_axis(p, order, axis=-1) * np.arange(p.shape[-1], 0, -1)
    adjusted = np.empty_like(p)
    np.put_along_axis(adjusted, order, np.minimum(np.maximum.accumulate(scaled, axis=-1), 1), axis=-1)
    return adjusted


def variance(x: Array) -> Array:
    return (x - x[..., :1]).var(axis=-1, ddof=1)  # The shift makes it exactly 0 for equal scores.


def without_rounding_noise(scores: Sequence[float]) -> Array:
    """Rounds scores to 12 digits, since a spread that is only rounding error would make any gap significant."""
    return np.array([float(f"{score:.12g}") for score in scores])
