"""The built-in rollout strategies, which `rollout=` chooses from."""

from components.rollouts.against_start import AgainstStart
from components.rollouts.annealed import AnnealedDecoding
from components.rollouts.asynchronous import Asynchronous
from components.rollouts.branching import CriticalTokenBranch, EntropyTree, ProgressBonus
from components.rollouts.broad import BroadRollout
from components.rollouts.difficulty_adaptive import DifficultyAdaptive
from components.rollouts.entropy_branch import EntropyBranch
from components.rollouts.entropy_temperature import EntropyTemperature
from components.rollouts.group import GroupRollout
from components.rollouts.offline import Demonstrations, Labelled, Pairs, PairsAndSamples, RewardAugmented, ScoredPairs
from components.rollouts.partial import PartialRollout
from components.rollouts.rank_budget import RankBudget
from components.rollouts.reflect_retry import ReflectRetry
from components.rollouts.segment import SegmentRollout

__all__ = [
    "AgainstStart",
    "AnnealedDecoding",
    "Asynchronous",
    "BroadRollout",
    "CriticalTokenBranch",
    "Demonstrations",
    "DifficultyAdaptive",
    "EntropyBranch",
    "EntropyTemperature",
    "EntropyTree",
    "GroupRollout",
    "Labelled",
    "Pairs",
    "PairsAndSamples",
    "PartialRollout",
    "ProgressBonus",
    "RankBudget",
    "ReflectRetry",
    "RewardAugmented",
    "ScoredPairs",
    "SegmentRollout",
]
