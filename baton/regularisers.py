"""The built-in regularisers, KL estimators, KL controllers and reference policies."""

from components.regularisers.aent import AEnt
from components.regularisers.aer import Aer
from components.regularisers.dads import Dads
from components.regularisers.entropy import EntropyBonus
from components.regularisers.kdrl import Kdrl
from components.regularisers.kl import K1, K2, K3
from components.regularisers.kl_control import Adaptive, Fixed
from components.regularisers.lp_reg import LpReg
from components.regularisers.reference import Frozen, MovingAverage, Reset, Soup
from components.regularisers.sqrt_chi2 import SqrtChi2

__all__ = [
    "K1",
    "K2",
    "K3",
    "AEnt",
    "Adaptive",
    "Aer",
    "Dads",
    "EntropyBonus",
    "Fixed",
    "Frozen",
    "Kdrl",
    "LpReg",
    "MovingAverage",
    "Reset",
    "Soup",
    "SqrtChi2",
]
