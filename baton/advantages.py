"""The built-in advantage estimators, which `algo/advantage=` chooses from."""

from components.advantages.amplified import Amplified
from components.advantages.batch_scaled import LitePpo, ScaleRl
from components.advantages.dcpo import Dcpo
from components.advantages.deep_search import NodeScores
from components.advantages.dr_grpo import DrGrpo
from components.advantages.gae import Gae
from components.advantages.gdpo import Gdpo
from components.advantages.grpo import Grpo
from components.advantages.lens import Lens
from components.advantages.max_rl import MaxRl
from components.advantages.pass_at_k import PassAtK
from components.advantages.preference import Preference
from components.advantages.quantile import Quantile
from components.advantages.reinforce_pp import ReinforcePp, ReinforcePpBaseline, ReinforcePpByRole
from components.advantages.remax import ReMax
from components.advantages.reward import RewardToGo
from components.advantages.rloo import Rloo, SignedRloo
from components.advantages.role_baseline import RoleBaseline
from components.advantages.tree import Tree
from components.advantages.turns import MtGrpo, Trloo, TurnGae
from components.advantages.w_reinforce import WReinforce

__all__ = [
    "Amplified",
    "Dcpo",
    "DrGrpo",
    "Gae",
    "Gdpo",
    "Grpo",
    "Lens",
    "LitePpo",
    "MaxRl",
    "MtGrpo",
    "NodeScores",
    "PassAtK",
    "Preference",
    "Quantile",
    "ReMax",
    "ReinforcePp",
    "ReinforcePpBaseline",
    "ReinforcePpByRole",
    "RewardToGo",
    "Rloo",
    "RoleBaseline",
    "ScaleRl",
    "SignedRloo",
    "Tree",
    "Trloo",
    "TurnGae",
    "WReinforce",
]
