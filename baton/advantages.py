"""The built-in advantage estimators, which `algo/advantage=` chooses from."""

from components.advantages.amplified import Amplified
from components.advantages.batch_scaled import LitePpo, ScaleRl
from components.advantages.dcpo import Dcpo
from components.advantages.dr_grpo import DrGrpo
from components.advantages.gae import Gae
from components.advantages.grpo import Grpo
from components.advantages.lens import Lens
from components.advantages.pass_at_k import PassAtK
from components.advantages.preference import Preference
from components.advantages.quantile import Quantile
from components.advantages.reinforce_pp import ReinforcePp, ReinforcePpBaseline
from components.advantages.remax import ReMax
from components.advantages.reward import RewardToGo
from components.advantages.rloo import Rloo
from components.advantages.role_baseline import RoleBaseline
from components.advantages.tree import Tree
from components.advantages.turns import MtGrpo, Trloo, TurnGae
from components.advantages.w_reinforce import WReinforce

__all__ = [
    "Amplified",
    "Dcpo",
    "DrGrpo",
    "Gae",
    "Grpo",
    "Lens",
    "LitePpo",
    "MtGrpo",
    "PassAtK",
    "Preference",
    "Quantile",
    "ReMax",
    "ReinforcePp",
    "ReinforcePpBaseline",
    "RewardToGo",
    "Rloo",
    "RoleBaseline",
    "ScaleRl",
    "Tree",
    "Trloo",
    "TurnGae",
    "WReinforce",
]
