"""Functions of one number that several formulas share."""

import math


def logistic(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


def half_cosine(share: float) -> float:
    """From 1 at 0 down to 0 at 1, and level beyond."""
    return (1 + math.cos(math.pi * min(max(share, 0), 1))) / 2
