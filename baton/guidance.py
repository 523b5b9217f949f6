"""The built-in ways to add hints and demonstrations, which `guidance=` chooses from."""

from components.guidance.adaptive_hint import AdaptiveHint
from components.guidance.base import NoGuidance
from components.guidance.guide import Guide
from components.guidance.irt_hint import IrtHint
from components.guidance.oracle_prefix import OraclePrefix
from components.guidance.rubric_scaffold import RubricScaffold
from components.guidance.supervised import AdaptiveSftRl, InterleavedSft
from components.guidance.teachers import HybridPolicy, MultiTeacher
from components.guidance.think_tuning import ThinkTuning

__all__ = [
    "AdaptiveHint",
    "AdaptiveSftRl",
    "Guide",
    "HybridPolicy",
    "InterleavedSft",
    "IrtHint",
    "MultiTeacher",
    "NoGuidance",
    "OraclePrefix",
    "RubricScaffold",
    "ThinkTuning",
]
