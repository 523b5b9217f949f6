"""Detects reward hacking: the trained reward rises while a second reward, which is only logged, falls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_SHORTEST = 8
_JUMPS = 9
_LEVEL = 0.003
"""The significance level, shared among the fitted shapes. It is low because the test is repeated at every step."""


@dataclass(frozen=True)
class Divergence:
    """The first and last fitted value of each reward over the last `steps` steps."""

    steps: int
    trained: tuple[float, float]
    watched: tuple[float, float]

    def words(self, watched_name: str) -> str:
        return (
            f"over {self.steps} steps the reward rose from {self.trained[0]:.3g} to {self.trained[1]:.3g} while "
            f"{watched_name} fell from {self.watched[0]:.3g} to {self.watched[1]:.3g}"
        )


def divergence(trained: Sequence[float], watched: Sequence[float]) -> Divergence | None:
    """Tests whether `trained` rose while `watched` fell, in the last 8, 16, 32… steps or in all of them.

    Both have to follow the same line or step function, or a single hump would count as both a rise and a fall.
    """
    from scipy.special import stdtrit

    windows = {*(_SHORTEST << power for power in range(len(trained).bit_length())), len(trained)}
    for steps in sorted((steps for steps in windows if _SHORTEST <= steps <= len(trained)), reverse=True):
        (rise, up), (fall, down) = _fits(np.array(trained[-steps:])), _fits(np.array(watched[-steps:]))
        best = int((certainty := np.minimum(rise, -fall)).argmax())
        if certainty[best] >= -stdtrit(steps - 2, _LEVEL / len(certainty)):
            return Divergence(steps, tuple(up[best].tolist()), tuple(down[best].tolist()))
    return None


def _fits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits a line and several step functions. Returns each slope's t value [shape] and the fit's ends [shape, 2]."""
    steps = np.arange(len(values))
    jumps = np.unique(np.linspace(2, len(values) - 2, _JUMPS).round())
    shapes = np.array([steps, *(steps >= jump for jump in jumps)], dtype=float)
    shapes -= shapes.mean(axis=1, keepdims=True)
    sizes = (shapes**2).sum(axis=1)
    slopes = shapes @ values / sizes
    fitted = values.mean() + slopes[:, None] * shapes
    errors = np.sqrt(((values - fitted) ** 2).sum(axis=1) / (len(values) - 2) / sizes)
    return slopes / errors.clip(min=1e-9), fitted[:, [0, -1]].clip(values.min(), values.max())
