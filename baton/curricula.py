"""The built-in curricula, which `curriculum=` chooses from."""

from components.curricula.categories import Bandit, Mixture
from components.curricula.easy_to_hard import EasyToHard
from components.curricula.from_history import HistoricalVariance, LearningImpact
from components.curricula.greedy_failure import GreedyFailure
from components.curricula.hard_focus import HardFocus
from components.curricula.no_positive_resampling import NoPositiveResampling
from components.curricula.priority import Priority
from components.curricula.staged import Staged
from components.curricula.uniform import Uniform

__all__ = [
    "Bandit",
    "EasyToHard",
    "GreedyFailure",
    "HardFocus",
    "HistoricalVariance",
    "LearningImpact",
    "Mixture",
    "NoPositiveResampling",
    "Priority",
    "Staged",
    "Uniform",
]
