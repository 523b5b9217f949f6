"""The built-in environments, which `env=` chooses from."""

from components.envs.agents.agent import Agent
from components.envs.agents.verifiers import VerifiersEnv
from components.envs.attempts import TwoAttempts, UnaryFeedback
from components.envs.bandit import MetaBandit
from components.envs.base import SingleTurn
from components.envs.critique import CritiqueGame
from components.envs.games.kuhn_poker import KuhnPoker
from components.envs.games.tic_tac_toe import TicTacToe
from components.envs.gym_adapter import GymAdapter
from components.envs.openenv_adapter import OpenEnvAdapter
from components.envs.router import Router
from components.envs.simulated_user import SimulatedUser
from components.envs.tool_use import ToolUse
from components.envs.web.agent import WebAgent

__all__ = [
    "Agent",
    "CritiqueGame",
    "GymAdapter",
    "KuhnPoker",
    "MetaBandit",
    "OpenEnvAdapter",
    "Router",
    "SimulatedUser",
    "SingleTurn",
    "TicTacToe",
    "ToolUse",
    "TwoAttempts",
    "UnaryFeedback",
    "VerifiersEnv",
    "WebAgent",
]
