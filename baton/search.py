"""The built-in decoders that search, which `decoder=` chooses from beside those of `baton.engines`."""

from components.search.best_of_n import BestOfN
from components.search.stepwise import Grace, StepQ

__all__ = ["BestOfN", "Grace", "StepQ"]
