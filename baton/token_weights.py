"""The built-in token weights, which `algo/token_weights=` chooses from."""

from components.token_weights.mask_mastered import MaskMastered
from components.token_weights.steer import Steer
from components.token_weights.top_entropy import TopEntropy

__all__ = ["MaskMastered", "Steer", "TopEntropy"]
