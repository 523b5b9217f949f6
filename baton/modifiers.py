"""The built-in advantage modifiers, which `algo/modifiers=` chooses from."""

from components.modifiers.ace import Ace
from components.modifiers.adora import Adora
from components.modifiers.effective_rank import EffectiveRank
from components.modifiers.stcr import Stcr
from components.modifiers.token_hidden_reward import TokenHiddenReward
from components.modifiers.trim import Trim

__all__ = ["Ace", "Adora", "EffectiveRank", "Stcr", "TokenHiddenReward", "Trim"]
