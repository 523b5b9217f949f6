"""Two-sided tests of whether two methods differ in their mean over seeds.

Seeds lie along the last axis. Any axes before it are separate experiments, which is how the tests are simulated.
"""

import itertools
import math
from functools import lru_cache

import numpy as np
from scipy import special

from components.statistics.aggregates import Array

RELABELLINGS = 10_000
"""Up to this many, all are tried and the permutation test is exact. Beyond, this many are drawn."""


def welch_p(x: Array, y: Array) -> Array:
    """Welch's t-test. It is NaN where neither sample varies, since there is then no spread to judge a gap by."""
    nx, ny = x.shape[-1], y.shape[-1]
    vx, vy = variance(x) / nx, variance(y) / ny
    with np.errstate(divide="ignore", invalid="ignore"):
        t = (x.mean(axis=-1) - y.mean(axis=-1)) / np.sqrt(vx + vy)
        freedom = (vx + vy) ** 2 / (vx**2 / (nx - 1) + vy**2 / (ny - 1))
    return 2 * special.stdtr(freedom, -np.abs(t))


def permutation_p(x: Array, y: Array) -> Array:
    """The share of relabellings whose Welch's t is at least as far from 0 as the true labels'."""
    nx, ny = x.shape[-1], y.shape[-1]
    pooled = np.concatenate([x, y], axis=-1)
    pooled = pooled - pooled[..., :1]  # Equal scores become exact zeros.
    in_x = _relabellings(nx, ny)
    difference = pooled @ (in_x / nx - (1 - in_x) / ny)
    if nx == ny:
        statistic = np.abs(difference)  # With equal sizes it orders the relabellings as t does.
    else:
        error = _squared_error(pooled, in_x / nx, nx) + _squared_error(pooled, (1 - in_x) / ny, ny)
        statistic = difference**2 / np.maximum(difference**2 + error, 1e-300)  # Rises with |t|, and stays finite.
    # The tolerance keeps rounding from breaking ties.
    return (statistic >= statistic[..., :1] - 1e-9 * statistic.max(axis=-1, keepdims=True)).mean(axis=-1)


def smallest_permutation_p(nx: int, ny: int) -> float:
    """What completely separated samples get. With equal sizes, the swapped labels are as extreme as the true ones."""
    return max((2 if nx == ny else 1) / math.comb(nx + ny, nx), 1 / RELABELLINGS)


def holm(p: Array) -> Array:
    """Holm's adjusted p-values, along the last axis."""
    order = np.argsort(p, axis=-1)
    scaled = np.take_along_axis(p, order, axis=-1) * np.arange(p.shape[-1], 0, -1)
    adjusted = np.empty_like(p)
    np.put_along_axis(adjusted, order, np.minimum(np.maximum.accumulate(scaled, axis=-1), 1), axis=-1)
    return adjusted


def variance(x: Array) -> Array:
    return (x - x[..., :1]).var(axis=-1, ddof=1)  # The shift makes it exactly 0 for equal scores.


def _squared_error(pooled: Array, weights: Array, size: int) -> Array:
    return np.maximum(pooled**2 @ weights - (pooled @ weights) ** 2, 0) / (size - 1)


@lru_cache(maxsize=16)
def _relabellings(nx: int, ny: int) -> Array:
    """[run, relabelling]: 1 where the run is called x. The first is the truth."""
    runs = np.arange(nx + ny)
    if math.comb(nx + ny, nx) <= RELABELLINGS:
        chosen = np.array(list(itertools.combinations(runs, nx)))
    else:
        chosen = np.random.default_rng(0).permuted(np.tile(runs, (RELABELLINGS, 1)), axis=1)[:, :nx]
        chosen[0] = runs[:nx]
    in_x = np.zeros((nx + ny, len(chosen)))
    np.put_along_axis(in_x, chosen.T, 1.0, axis=0)
    return in_x
