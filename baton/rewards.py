"""The built-in rewards and verifiers, which `reward=` and `verifier=` choose from."""

from components.rewards.adversarial_critic import AdversarialCritic
from components.rewards.box_iou import BoxIou
from components.rewards.brier import Brier
from components.rewards.code import CodeReward
from components.rewards.detection import Detection
from components.rewards.exact import ExactReward
from components.rewards.format import FormatReward
from components.rewards.instructions import Instructions
from components.rewards.inverted import Inverted
from components.rewards.json_schema import JsonSchema
from components.rewards.judged import JudgeReward, NextSegment, Rubric
from components.rewards.math import MathReward
from components.rewards.mixed import Mixed
from components.rewards.mixture_of_judges import MixtureOfJudges
from components.rewards.model_head import Cooper, HeadReward
from components.rewards.multiple_choice import MultipleChoice
from components.rewards.numeric_closeness import NumericCloseness
from components.rewards.patch_similarity import PatchSimilarity
from components.rewards.puzzle import PuzzleReward
from components.rewards.qa import QuestionAnswering
from components.rewards.random import RandomReward
from components.rewards.reference_probability import ReferenceProbability
from components.rewards.regularized_relevance import RegularizedRelevance
from components.rewards.reward_model import PreferenceModel, ProcessReward, RewardModel
from components.rewards.router import RouterReward
from components.rewards.search_agents import ReSeek, ToolStar
from components.rewards.sql import SqlPartial
from components.rewards.sum import SumReward
from components.rewards.svg_render import SvgRender
from components.rewards.think_answer import ClassLabel, GuiAction
from components.rewards.tool_call_match import ToolCallMatch
from components.rewards.tournament import TournamentRank
from components.rewards.triplets import TripletReward
from components.rewards.verdicts import CritiqueVerdict, PreferenceVerdict
from components.rewards.verifiers import AutoVerifier, EnvReward, NoVerifier

__all__ = [
    "AdversarialCritic",
    "AutoVerifier",
    "BoxIou",
    "Brier",
    "ClassLabel",
    "CodeReward",
    "Cooper",
    "CritiqueVerdict",
    "Detection",
    "EnvReward",
    "ExactReward",
    "FormatReward",
    "GuiAction",
    "HeadReward",
    "Instructions",
    "Inverted",
    "JsonSchema",
    "JudgeReward",
    "MathReward",
    "Mixed",
    "MixtureOfJudges",
    "MultipleChoice",
    "NextSegment",
    "NoVerifier",
    "NumericCloseness",
    "PatchSimilarity",
    "PreferenceModel",
    "PreferenceVerdict",
    "ProcessReward",
    "PuzzleReward",
    "QuestionAnswering",
    "RandomReward",
    "ReSeek",
    "ReferenceProbability",
    "RegularizedRelevance",
    "RewardModel",
    "RouterReward",
    "Rubric",
    "SqlPartial",
    "SumReward",
    "SvgRender",
    "ToolCallMatch",
    "ToolStar",
    "TournamentRank",
    "TripletReward",
]
