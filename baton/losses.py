"""The built-in losses, loss aggregations and importance-sampling corrections."""

from components.losses.a_lol import ALol
from components.losses.aggregation import (
    PromptMean,
    SeqMeanTokenMean,
    SeqMeanTokenSum,
    SeqSumTokenMean,
    TokenMean,
    TokenSumConst,
)
from components.losses.cispo import Cispo
from components.losses.corrections import Automatic, Masked, Truncated, Uncorrected
from components.losses.covariance import ClipCov, KlCov
from components.losses.dcpo import DynamicClip
from components.losses.distillation import Distillation
from components.losses.gmpo import Gmpo
from components.losses.gppo import Gppo
from components.losses.gspo import Gspo
from components.losses.imitation import Imitation
from components.losses.kto import Kto
from components.losses.mirror_descent import MirrorDescent
from components.losses.nash_md import NashMd
from components.losses.nft import Nft
from components.losses.oreo import Oreo
from components.losses.pacs import Pacs
from components.losses.ppo_clip import PpoClip
from components.losses.preference import Dpo, Hypo, Inpo, Ipo, Simpo, Xpo
from components.losses.rapid import Rapid
from components.losses.reinforce import Reinforce
from components.losses.reward_models import BradleyTerry, Gpm, Odin
from components.losses.rover import Rover
from components.losses.sapo import Sapo
from components.losses.simko import SimKo
from components.losses.stable_reinforce import PreClip

__all__ = [
    "ALol",
    "Automatic",
    "BradleyTerry",
    "Cispo",
    "ClipCov",
    "Distillation",
    "Dpo",
    "DynamicClip",
    "Gmpo",
    "Gpm",
    "Gppo",
    "Gspo",
    "Hypo",
    "Imitation",
    "Inpo",
    "Ipo",
    "KlCov",
    "Kto",
    "Masked",
    "MirrorDescent",
    "NashMd",
    "Nft",
    "Odin",
    "Oreo",
    "Pacs",
    "PpoClip",
    "PreClip",
    "PromptMean",
    "Rapid",
    "Reinforce",
    "Rover",
    "Sapo",
    "SeqMeanTokenMean",
    "SeqMeanTokenSum",
    "SeqSumTokenMean",
    "SimKo",
    "Simpo",
    "TokenMean",
    "TokenSumConst",
    "Truncated",
    "Uncorrected",
    "Xpo",
]
