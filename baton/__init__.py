"""Baton's public Python names: all that your own rewards, losses, curricula and data sources need to import."""

from baton._path import prefer_own_packages

prefer_own_packages()

from components.advantages.base import Advantage, AdvantageModifier, GroupAdvantage  # noqa: E402
from components.curricula.base import Curriculum  # noqa: E402
from components.data.base import DataSource, Splits  # noqa: E402
from components.envs.base import Env, Step  # noqa: E402
from components.errors import BatonError, ConfigError, DataError, RunError  # noqa: E402
from components.filters.base import Filter  # noqa: E402
from components.losses.base import Loss, Term, TokenStats, TokenWeight  # noqa: E402
from components.rewards.base import Reward  # noqa: E402
from components.rollouts.base import StepPlan  # noqa: E402
from components.shapers.base import Shaper  # noqa: E402
from components.tools.base import Tool, ToolError, ToolOutage  # noqa: E402
from components.types import Episode, Group, Score, Stateful, Task  # noqa: E402
from components.types.needs import Need, Old, Statistic  # noqa: E402
from components.utils.vocabulary import Entropy  # noqa: E402
from orchestrator.cli import main  # noqa: E402

__all__ = [
    "Advantage",
    "AdvantageModifier",
    "BatonError",
    "ConfigError",
    "Curriculum",
    "DataError",
    "DataSource",
    "Entropy",
    "Env",
    "Episode",
    "Filter",
    "Group",
    "GroupAdvantage",
    "Loss",
    "Need",
    "Old",
    "Reward",
    "RunError",
    "Score",
    "Shaper",
    "Splits",
    "Stateful",
    "Statistic",
    "Step",
    "StepPlan",
    "Task",
    "Term",
    "TokenStats",
    "TokenWeight",
    "Tool",
    "ToolError",
    "ToolOutage",
    "main",
]
