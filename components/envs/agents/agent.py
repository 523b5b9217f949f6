"""`env=agent`: the user's own function or command."""

import inspect
import math
import numbers
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from components.envs.agents.base import Access, AgentEnv, AgentFailed, AgentResult
from components.envs.agents.command import Command, CommandRun
from components.errors import ConfigError
from components.sandbox.spec import Sandbox
from components.types import Task

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat

_SANDBOX = Sandbox(memory_mb=4096, processes=64)


class Agent(AgentEnv):
    """Runs `agent(task, base_url, api_key)`, or else a command that reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`."""

    shared = ("agent", "_command")

    def __init__(
        self,
        agent: Callable[..., Any] | None = None,
        command: str | None = None,
        files: Sequence[str] = (),
        limit_reward: float = 0.0,
        sandbox: Sandbox = _SANDBOX,
    ) -> None:
        if (agent is None) == (command is None):
            raise ConfigError(
                "env=agent needs either a function, as in env.agent=my_file.my_agent, or a command, as in "
                "env.command='python my_agent.py'."
            )
        if agent and files:
            raise ConfigError("env.files is for a command. A function runs in Baton's process, and in no sandbox.")
        if sandbox.timeout != _SANDBOX.timeout:
            raise ConfigError("An agent's time limit is episode.timeout. Set that in place of env.sandbox.timeout.")
        self.agent, self.limit_reward = agent, limit_reward
        self._command = Command(command, files, sandbox) if command is not None else None
        self._run: CommandRun | None = None
        if agent:
            _check_signature(agent)
        else:
            self.needs_socket, self.most_at_once = not sandbox.unsandboxed, sandbox.workers or 32

    def start(self, text: "PromptFormat") -> None:
        if self._command:
            self._command.prepare()

    def run(self, task: Task, access: Access) -> AgentResult | Awaitable[AgentResult]:
        if self._command:
            self._run = CommandRun(self._command)
            return AgentResult(self._run.output(task, access))
        assert self.agent
        returned = self.agent(task, access.base_url, access.api_key)
        return _awaited(returned) if inspect.isawaitable(returned) else as_result(returned)

    def process_ids(self) -> Sequence[int]:
        return self._run.process_ids() if self._run else ()

    def close(self) -> None:
        if self._run:
            self._run.stop()


def as_result(returned: Any) -> AgentResult:
    """Text is a final answer, a number is a reward, and a dict may hold both, a verdict and metrics."""
    if returned is None or isinstance(returned, str):
        return AgentResult(returned)
    values = dict(returned) if isinstance(returned, Mapping) else {"reward": returned}
    answer, correct = values.pop("answer", None), values.pop("correct", None)
    for name, value in values.items():
        number = value.item() if getattr(value, "ndim", None) == 0 else value
        if not (isinstance(number, numbers.Real) and math.isfinite(number)):
            raise AgentFailed(f"it returned {repr(value)[:80]} as its {name}, where a finite number is needed")
        values[name] = float(number)
    if "reward" in values and correct is None and answer is None:
        correct = values["reward"] >= 1
    reward, metrics = values.pop("reward", 0.0), {str(name): value for name, value in values.items()}
    return AgentResult(
        None if answer is None else str(answer), reward, correct if correct is None else bool(correct), metrics
    )


async def _awaited(returning: Awaitable[Any]) -> AgentResult:
    return as_result(await returning)


def _check_signature(agent: Callable[..., Any]) -> None:
    try:
        inspect.signature(agent).bind("task", "base_url", "api_key")
    except TypeError as error:
        raise ConfigError(f"env.agent is called as agent(task, base_url, api_key), which fails: {error}.") from None
