"""The built-in token weights, which `algo/token_weights=` chooses from."""

from components.token_weights.mask_mastered import MaskMastered
from components.token_weights.steer import Steer

__all__ = ["MaskMastered", "Steer"]
