"""Functions of one number that several formulas share."""

import math


def logistic(value: float) -> float:
    """The sigmoid function, in a form that cannot overflow."""
    return (1 + math.tanh(value / 2)) / 2


def half_cosine(share: float) -> float:
    """A cosine decay from 1 at `share` = 0 to 0 at `share` = 1. It is constant outside that range."""
    return (1 + math.cos(math.pi * min(max(share, 0), 1))) / 2
