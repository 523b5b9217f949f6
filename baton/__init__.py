"""Baton's public Python names.

`train`, `evaluate`, `sweep`, `load_run` and `compare` do what the commands do. The interfaces that you implement, such
as `Reward` and `Loss`, stand here too. The built-in methods are in one module for each kind, such as `baton.losses`.
"""

# ruff: noqa: E402

import importlib
from typing import TYPE_CHECKING

from baton._path import prefer_own_packages

prefer_own_packages()

from components.advantages.base import Advantage, AdvantageModifier, GroupAdvantage
from components.algorithm import Algorithm
from components.critics.losses import ValueLoss
from components.critics.spec import Critic
from components.curricula.base import Curriculum
from components.data.base import DataSource, Splits
from components.data.fingerprint import task_id
from components.engines.base import (
    Completion,
    Decoding,
    Engine,
    EngineContext,
    EngineSpec,
    Request,
    RequestQueue,
    StopStrings,
)
from components.engines.decoders import GuidedDecoding
from components.engines.guides import LogitGuide
from components.envs.base import Answer, Ask, Env, Step
from components.errors import BatonError, ConfigError, DataError, RunError
from components.filters.base import Batch, Filter, Round
from components.guidance.base import Guidance
from components.losses.aggregation import Aggregation
from components.losses.base import Loss, Term, TokenStats, TokenWeight
from components.models.role import Role
from components.models.run_context import RunContext, TrainsModels
from components.regularisers.kl import KlEstimator
from components.regularisers.kl_control import KlControl
from components.regularisers.reference import Reference
from components.rewards.base import Reward
from components.rollouts.base import Admission, GroupRequest, Hint, Rollouts, RolloutStrategy, Sampler, StepPlan
from components.shapers.base import Shaper
from components.tools.base import Tool, ToolError, ToolOutage, Toolset
from components.types import AuxiliaryBatch, Episode, Failure, Group, Score, Stateful, StopReason, Task
from components.types.needs import HiddenStates, HiddenStatistic, Need, Of, Old, Prepared, Statistic
from components.utils.vocabulary import Entropy
from orchestrator.cli import main

if TYPE_CHECKING:
    from baton import (
        advantages,
        critics,
        curricula,
        data,
        engines,
        envs,
        filters,
        guidance,
        losses,
        modifiers,
        optimizers,
        regularisers,
        rewards,
        rollouts,
        search,
        shapers,
        token_weights,
        tools,
    )
    from orchestrator.library.calls import evaluate, sweep, train
    from orchestrator.library.results import Run, Sweep, load_run
    from orchestrator.reports.compare import compare
    from orchestrator.reports.result import ComparisonResult

__all__ = [
    "Admission",
    "Advantage",
    "AdvantageModifier",
    "Aggregation",
    "Algorithm",
    "Answer",
    "Ask",
    "AuxiliaryBatch",
    "Batch",
    "BatonError",
    "ComparisonResult",
    "Completion",
    "ConfigError",
    "Critic",
    "Curriculum",
    "DataError",
    "DataSource",
    "Decoding",
    "Engine",
    "EngineContext",
    "EngineSpec",
    "Entropy",
    "Env",
    "Episode",
    "Failure",
    "Filter",
    "Group",
    "GroupAdvantage",
    "GroupRequest",
    "Guidance",
    "GuidedDecoding",
    "HiddenStates",
    "HiddenStatistic",
    "Hint",
    "KlControl",
    "KlEstimator",
    "LogitGuide",
    "Loss",
    "Need",
    "Of",
    "Old",
    "Prepared",
    "Reference",
    "Request",
    "RequestQueue",
    "Reward",
    "Role",
    "RolloutStrategy",
    "Rollouts",
    "Round",
    "Run",
    "RunContext",
    "RunError",
    "Sampler",
    "Score",
    "Shaper",
    "Splits",
    "Stateful",
    "Statistic",
    "Step",
    "StepPlan",
    "StopReason",
    "StopStrings",
    "Sweep",
    "Task",
    "Term",
    "TokenStats",
    "TokenWeight",
    "Tool",
    "ToolError",
    "ToolOutage",
    "Toolset",
    "TrainsModels",
    "ValueLoss",
    "advantages",
    "compare",
    "critics",
    "curricula",
    "data",
    "engines",
    "envs",
    "evaluate",
    "filters",
    "guidance",
    "load_run",
    "losses",
    "main",
    "modifiers",
    "optimizers",
    "regularisers",
    "rewards",
    "rollouts",
    "search",
    "shapers",
    "sweep",
    "task_id",
    "token_weights",
    "tools",
    "train",
]

_LAZY = {
    "ComparisonResult": "orchestrator.reports.result",
    "Run": "orchestrator.library.results",
    "Sweep": "orchestrator.library.results",
    "compare": "orchestrator.reports.compare",
    "evaluate": "orchestrator.library.calls",
    "load_run": "orchestrator.library.results",
    "sweep": "orchestrator.library.calls",
    "train": "orchestrator.library.calls",
}
"""These, and the modules of built-in methods, are imported on first use, so that `import baton` is quick."""

if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            return getattr(importlib.import_module(_LAZY[name]), name)
        if name in __all__:
            return importlib.import_module(f"baton.{name}")
        raise AttributeError(f"module 'baton' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
