"""Power analysis of the significance test, for normal scores with the observed standard deviations."""

import bisect
import math

import numpy as np
from scipy import special

from components.statistics.aggregates import Array
from components.statistics.significance import difference_p, separation_p, variance

POWER = 0.8
MAX_SEEDS = 1_000

_SIMULATED_UP_TO = 12
"""Up to this many seeds of both methods together, power is simulated, as the noncentral t formula is too rough."""
_EXPERIMENTS = 2_000


def detectable_difference(x: Array, y: Array, level: float) -> float | None:
    """Returns the smallest true difference that is detected with `POWER`, or None if neither sample varies."""
    spreads = math.sqrt(variance(x)), math.sqrt(variance(y))
    if not any(spreads):
        return None
    differences = (max(spreads) * np.geomspace(1e-2, 1e8, 2400)).tolist()
    index = bisect.bisect_left(differences, True, key=lambda gap: _is_detected(gap, spreads, (len(x), len(y)), level))
    return differences[index] if index < len(differences) else None


def seeds_needed(x: Array, y: Array, level: float) -> int | None:
    """Returns the seeds per method that would detect the observed difference, or None if that is over `MAX_SEEDS`."""
    gap, spreads = abs(float(x.mean() - y.mean())), (math.sqrt(variance(x)), math.sqrt(variance(y)))
    seeds = bisect.bisect_left(range(MAX_SEEDS + 1), True, 2, key=lambda n: _is_detected(gap, spreads, (n, n), level))
    return seeds if gap > 0 and seeds <= MAX_SEEDS else None


def _is_detected(gap: float, spreads: tuple[float, float], seeds: tuple[int, int], level: float) -> bool:
    (sx, sy), (nx, ny) = spreads, seeds
    if not any(spreads):
        return separation_p(nx, ny) <= level
    if nx + ny <= _SIMULATED_UP_TO:
        noise = np.random.default_rng(0).normal(size=(_EXPERIMENTS, nx + ny))
        return bool(np.mean(difference_p(gap + sx * noise[:, :nx], sy * noise[:, nx:]) <= level) >= POWER)
    vx, vy = sx**2 / nx, sy**2 / ny
    freedom = (vx + vy) ** 2 / (vx**2 / (nx - 1) + vy**2 / (ny - 1))
    critical = special.stdtrit(min(nx, ny) - 1, 1 - level / 2)
    return bool(gap / math.sqrt(vx + vy) >= special.nctdtrinc(freedom, 1 - POWER, critical))
