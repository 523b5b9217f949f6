"""The built-in rollout strategies, which `rollout=` chooses from."""

from components.rollouts.against_start import AgainstStart
from components.rollouts.annealed import AnnealedDecoding
from components.rollouts.archer import Archer
from components.rollouts.asynchronous import Asynchronous
from components.rollouts.branching import CriticalTokenBranch, EntropyTree, ProgressBonus
from components.rollouts.broad import BroadRollout
from components.rollouts.deep_search import DeepSearch
from components.rollouts.difficulty_adaptive import DifficultyAdaptive
from components.rollouts.entropy_branch import EntropyBranch
from components.rollouts.entropy_temperature import EntropyTemperature
from components.rollouts.grace import GraceSamples
from components.rollouts.group import GroupRollout
from components.rollouts.nlpo import Nlpo
from components.rollouts.offline import Demonstrations, Labelled, Pairs, PairsAndSamples, RewardAugmented, ScoredPairs
from components.rollouts.partial import PartialRollout
from components.rollouts.preference_pairs import as_pair
from components.rollouts.rank_budget import RankBudget
from components.rollouts.reflect_retry import ReflectRetry
from components.rollouts.rlgf import Rlgf
from components.rollouts.segment import SegmentRollout
from components.rollouts.step_q import StepQSearch
from components.rollouts.sweet_rl import SweetRl
from components.rollouts.synthesis.absolute_zero import AbsoluteZero
from components.rollouts.synthesis.one_shot_cft import OneShotCft
from components.rollouts.synthesis.search_self_play import SearchSelfPlay
from components.rollouts.synthesis.spar import Spar
from components.rollouts.synthesis.sws import Sws
from components.rollouts.value_samples import ValueSamples

__all__ = [
    "AbsoluteZero",
    "AgainstStart",
    "AnnealedDecoding",
    "Archer",
    "Asynchronous",
    "BroadRollout",
    "CriticalTokenBranch",
    "DeepSearch",
    "Demonstrations",
    "DifficultyAdaptive",
    "EntropyBranch",
    "EntropyTemperature",
    "EntropyTree",
    "GraceSamples",
    "GroupRollout",
    "Labelled",
    "Nlpo",
    "OneShotCft",
    "Pairs",
    "PairsAndSamples",
    "PartialRollout",
    "ProgressBonus",
    "RankBudget",
    "ReflectRetry",
    "RewardAugmented",
    "Rlgf",
    "ScoredPairs",
    "SearchSelfPlay",
    "SegmentRollout",
    "Spar",
    "StepQSearch",
    "SweetRl",
    "Sws",
    "ValueSamples",
    "as_pair",
]
