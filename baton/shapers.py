"""The built-in reward shapers, which `shaper=` chooses from."""

from components.shapers.against_start import CalibrateTransform, PreferenceAsReward
from components.shapers.consistency import ConsistencyBonus
from components.shapers.cosine_length import CosineLength
from components.shapers.diversity import DiversityBonus
from components.shapers.dpo_tokens import DpoTokens
from components.shapers.exploration import ExplorationReward
from components.shapers.grpo_lambda import GrpoLambda
from components.shapers.kimi_length import KimiLength
from components.shapers.laser import Laser, LaserD
from components.shapers.novelty import Novelty
from components.shapers.overlong import OverlongPenalty
from components.shapers.perplexity import PerplexityBonus
from components.shapers.prm_clip_delta import PrmClipDelta
from components.shapers.repetition import RepetitionPenalty
from components.shapers.turns import FirstTurnKl, GatedReward

__all__ = [
    "CalibrateTransform",
    "ConsistencyBonus",
    "CosineLength",
    "DiversityBonus",
    "DpoTokens",
    "ExplorationReward",
    "FirstTurnKl",
    "GatedReward",
    "GrpoLambda",
    "KimiLength",
    "Laser",
    "LaserD",
    "Novelty",
    "OverlongPenalty",
    "PerplexityBonus",
    "PreferenceAsReward",
    "PrmClipDelta",
    "RepetitionPenalty",
]
