"""Curves that extrapolate a run's accuracy, each refused where the data cannot support it.

Intervals are 95% t intervals from the least-squares covariance. They take the errors to be independent and the
curve's form to be right.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import optimize, special

from components.statistics.aggregates import Array, Interval

_MIN_R_SQUARED = 0.7
"""The share of the variance below which a curve is taken not to describe the data."""
_GOOD_R_SQUARED = 0.95
_MAX_EXTRAPOLATION = 3.0
"""How far the entropy fit may extrapolate, in lengths of the stretch that was observed."""


@dataclass(frozen=True)
class NoFit:
    """The reason that a curve could not be fitted to the data."""

    reason: str


@dataclass(frozen=True)
class EntropyFit:
    """R = -a exp(H) + b (Cui et al. 2025). The ceiling is R at H = 0."""

    a: Interval
    b: Interval
    ceiling: Interval
    explained: float

    def predict(self, entropy: Array) -> Array:
        return self.b.value - self.a.value * np.exp(entropy)


@dataclass(frozen=True)
class SigmoidFit:
    """R = start + (ceiling - start) / (1 + (midpoint / C)^exponent) (Khatri et al. 2025, eq. 1)."""

    start: Interval
    ceiling: Interval
    midpoint: Interval
    exponent: Interval
    explained: float

    def predict(self, compute: Array) -> Array:
        rise = _rise(compute, math.log(self.midpoint.value), math.log(self.exponent.value))
        return self.start.value + (self.ceiling.value - self.start.value) * rise


@dataclass(frozen=True)
class OveroptimisationFit:
    """With d = √KL, the gold reward gains d (a - b d) for best-of-n and d (a - b ln d) for RL (Gao et al. 2022)."""

    form: Literal["best_of_n", "rl"]
    a: Interval
    b: Interval
    peak_kl: float | None
    """Where the gain is highest. None unless b is clearly above 0."""
    explained: float

    def predict(self, kl: Array) -> Array:
        return _gain_terms(kl, self.form) @ np.array([self.a.value, self.b.value])


def overoptimisation_fit(kl: Array, gain: Array, form: Literal["best_of_n", "rl"]) -> OveroptimisationFit | NoFit:
    """Fits the gain [point] to the KL [point] from the starting model, in nats per response.

    Points at a KL of 0 are ignored, since every such curve passes through the origin.
    """
    kl, gain = kl[kl > 0], gain[kl > 0]
    if no_fit := _unusable(kl, gain, least=4):
        return no_fit
    design = _gain_terms(kl, form)
    a, b = parameters = np.linalg.lstsq(design, gain)[0]
    residuals = design @ parameters - gain
    a_margin, b_margin = _margins(design, residuals, np.eye(2))
    explained = _r_squared(residuals, gain)
    if no_fit := _misfit(residuals[np.argsort(kl)], explained):
        return no_fit
    peak = None
    if b > b_margin:
        peak = float(max(a / (2 * b), 0) if form == "best_of_n" else np.exp(min(a / b - 1, 300))) ** 2
    return OveroptimisationFit(form, _around(a, a_margin), _around(b, b_margin), peak, explained)


def _gain_terms(kl: Array, form: str) -> Array:
    distance = np.sqrt(kl)
    return np.stack([distance, -(kl if form == "best_of_n" else special.xlogy(distance, distance))], axis=1)


def entropy_performance_fit(entropy: Array, accuracy: Array) -> EntropyFit | NoFit:
    """Fits accuracy [point] to the entropy [point] at the same steps, in nats per token."""
    if no_fit := _unusable(entropy, accuracy, least=5):
        return no_fit
    if np.ptp(entropy) < 1e-6:
        return NoFit("entropy did not change")
    # Measured from H = 0, the intercept is the ceiling itself.
    design = np.stack([-np.expm1(entropy), np.ones_like(entropy)], axis=1)
    a, ceiling = parameters = np.linalg.lstsq(design, accuracy)[0]
    residuals = design @ parameters - accuracy
    a_margin, ceiling_margin, b_margin = _margins(design, residuals, np.array([[1, 0], [0, 1], [1, 1]]))
    explained = _r_squared(residuals, accuracy)
    if not a > a_margin:
        return NoFit("accuracy does not clearly rise as entropy falls")
    if no_fit := _misfit(residuals[np.argsort(entropy)], explained):
        return no_fit
    if np.expm1(entropy.min()) > _MAX_EXTRAPOLATION * np.ptp(np.exp(entropy)):
        return NoFit("entropy has fallen too little to extrapolate to zero")
    if ceiling - ceiling_margin > 1:
        return NoFit(f"the curve reaches an accuracy of {ceiling:.2f}, so it cannot hold down to zero entropy")
    return EntropyFit(_around(a, a_margin), _around(a + ceiling, b_margin), _share(ceiling, ceiling_margin), explained)


def sigmoid_compute_fit(compute: Array, accuracy: Array) -> SigmoidFit | NoFit:
    """Fits accuracy [point] to cumulative compute [point], which has any unit and may start at 0.

    The paper fixes the start, skips the early phase and searches a grid. Here all four parameters are fitted to
    all points, from the best point of a grid: a measured start is as noisy as any other evaluation.
    """
    if no_fit := _unusable(compute, accuracy, least=8):
        return no_fit
    spent = np.unique(compute[compute > 0])
    if len(spent) < 7:
        return NoFit("compute was not recorded for enough evaluations")

    def residuals(parameters: Array) -> Array:
        start, ceiling, log_midpoint, log_exponent = parameters
        return start + (ceiling - start) * _rise(compute, log_midpoint, log_exponent) - accuracy

    first, last = math.log(spent[0]), math.log(spent[-1])
    bounds = ([-1, 0, first - 5, -3], [1, 1, last + 5, 4])
    guess = np.clip(_best_on_grid(compute, accuracy, first, last), *bounds)
    result = optimize.least_squares(residuals, guess, bounds=bounds)
    start, ceiling, log_midpoint, log_exponent = result.x
    margins = _margins(result.jac, result.fun, np.eye(4))
    explained = _r_squared(result.fun, accuracy)
    if ceiling <= start:
        return NoFit("accuracy does not rise")
    if no_fit := _misfit(result.fun[np.argsort(compute)], explained):
        return no_fit
    if log_midpoint < first:
        return NoFit("most of the rise came before the first evaluation; lower eval.every")
    if not (log_midpoint + margins[2] < last and margins[1] < (ceiling - start) / 2):
        return NoFit("accuracy has not begun to level off, so the ceiling is unknown; train for longer")
    on_the_rise = np.count_nonzero(np.abs(_rise(spent, log_midpoint, log_exponent) - 0.5) < 0.4)
    if on_the_rise < 2 or not margins[3] < 2:
        return NoFit("too few evaluations lie on the rise; lower eval.every")
    midpoint, exponent = _from_logs(log_midpoint, margins[2]), _from_logs(log_exponent, margins[3])
    return SigmoidFit(_share(start, margins[0]), _share(ceiling, margins[1]), midpoint, exponent, explained)


def _rise(compute: Array, log_midpoint: Array | float, log_exponent: Array | float) -> Array:
    with np.errstate(divide="ignore"):
        return special.expit(np.exp(log_exponent) * (np.log(compute) - log_midpoint))


def _best_on_grid(compute: Array, accuracy: Array, first: float, last: float) -> Array:
    """Returns a first guess from a grid of midpoints and exponents, with the other two parameters fitted linearly."""
    grid = np.stack(np.meshgrid(np.linspace(first, last + 1, 30), np.linspace(-1, 2.5, 12)), axis=-1).reshape(-1, 2)
    rises = _rise(compute, grid[:, :1], grid[:, 1:])
    centred = rises - rises.mean(axis=1, keepdims=True)
    gains = centred @ accuracy / (centred**2).sum(axis=1)
    best = np.argmax(gains * (centred @ accuracy))
    start = accuracy.mean() - gains[best] * rises[best].mean()
    return np.array([start, start + gains[best], *grid[best]])


def _unusable(x: Array, accuracy: Array, least: int) -> NoFit | None:
    if len(x) < least:
        return NoFit(f"it takes {least} evaluations, and there {'is' if len(x) == 1 else 'are'} {len(x)}")
    if not (np.isfinite(x).all() and np.isfinite(accuracy).all()):
        return NoFit("some values are not finite")
    return NoFit("accuracy did not change") if np.ptp(accuracy) < 1e-9 else None


def _misfit(residuals: Array, explained: float) -> NoFit | None:
    """Refuses a poor fit.

    `residuals` are ordered along the curve, and autocorrelated ones mean that its form is wrong.
    """
    if explained < _MIN_R_SQUARED:
        return NoFit(f"the curve explains only {explained:.0%} of the variance")
    if explained < _GOOD_R_SQUARED and residuals[1:] @ residuals[:-1] > 0.4 * (residuals @ residuals):
        return NoFit("the points bend away from a curve of this form")
    return None


def _margins(jacobian: Array, residuals: Array, combinations: Array) -> Array:
    """Returns the half-width of the 95% interval of each linear combination of the parameters."""
    degrees_of_freedom = jacobian.shape[0] - jacobian.shape[1]
    _, singular, directions = np.linalg.svd(jacobian, full_matrices=False)
    leverage = np.linalg.norm(combinations @ directions.T / np.maximum(singular, 1e-100), axis=1)
    return special.stdtrit(degrees_of_freedom, 0.975) * math.sqrt(residuals @ residuals / degrees_of_freedom) * leverage


def _r_squared(residuals: Array, accuracy: Array) -> float:
    return float(1 - residuals @ residuals / (accuracy.var() * len(accuracy)))


def _around(value: float, margin: float) -> Interval:
    return Interval(float(value), float(value - margin), float(value + margin))


def _share(value: float, margin: float) -> Interval:
    return Interval(*np.clip([value, value - margin, value + margin], 0, 1).tolist())


def _from_logs(value: float, margin: float) -> Interval:
    return Interval(math.exp(value), math.exp(value - margin), math.exp(value + margin))
