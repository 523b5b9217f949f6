"""The built-in filters, which `filter=` chooses from."""

from components.filters.adaptive_dynamic_sampling import AdaptiveDynamicSampling
from components.filters.difficulty_band import DifficultyBand
from components.filters.dynamic_sampling import DynamicSampling
from components.filters.mask_truncated import MaskTruncated
from components.filters.one_of_each import OneOfEach
from components.filters.policy_filtration import PolicyFiltration
from components.filters.recompose import Recompose
from components.filters.resample_on_correct import ResampleOnCorrect
from components.filters.reward_std import RewardStdFilter
from components.filters.void_turns import VoidTurns

__all__ = [
    "AdaptiveDynamicSampling",
    "DifficultyBand",
    "DynamicSampling",
    "MaskTruncated",
    "OneOfEach",
    "PolicyFiltration",
    "Recompose",
    "ResampleOnCorrect",
    "RewardStdFilter",
    "VoidTurns",
]
