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
from components.losses.dppo import Dppo
from components.losses.gmpo import Gmpo
from components.losses.goal_conditioned import GoalConditioned
from components.losses.gppo import Gppo
from components.losses.gspo import Gspo
from components.losses.imitation import Imitation
from components.losses.kto import Kto
from components.losses.mirror_descent import MirrorDescent
from components.losses.nash_md import NashMd
from components.losses.nft import Nft
from components.losses.oreal import Oreal, OutcomeClassifier
from components.losses.oreo import Oreo
from components.losses.pacs import Pacs
from components.losses.ppo_clip import PpoClip
from components.losses.preference import AutoregressiveReward, Dpo, Hypo, Inpo, Ipo, Orpo, Simpo, Xpo
from components.losses.rapid import Rapid
from components.losses.reinforce import Reinforce
from components.losses.reward_models import BradleyTerry, Gpm, Odin
from components.losses.rover import Rover
from components.losses.sapo import Sapo
from components.losses.self_distillation import Sdft, Sdpo
from components.losses.simko import SimKo
from components.losses.stable_reinforce import PreClip
from components.losses.values import TARGETS, PairHinge, TurnCritic, ValueRegression
from components.losses.vespo import Vespo

__all__ = [
    "TARGETS",
    "ALol",
    "Automatic",
    "AutoregressiveReward",
    "BradleyTerry",
    "Cispo",
    "ClipCov",
    "Distillation",
    "Dpo",
    "Dppo",
    "DynamicClip",
    "Gmpo",
    "GoalConditioned",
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
    "Oreal",
    "Oreo",
    "Orpo",
    "OutcomeClassifier",
    "Pacs",
    "PairHinge",
    "PpoClip",
    "PreClip",
    "PromptMean",
    "Rapid",
    "Reinforce",
    "Rover",
    "Sapo",
    "Sdft",
    "Sdpo",
    "SeqMeanTokenMean",
    "SeqMeanTokenSum",
    "SeqSumTokenMean",
    "SimKo",
    "Simpo",
    "TokenMean",
    "TokenSumConst",
    "Truncated",
    "TurnCritic",
    "Uncorrected",
    "ValueRegression",
    "Vespo",
    "Xpo",
]
