"""What a tool implements."""

from __future__ import annotations

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from components.rewards.answers.tool_calls import ToolCall
from components.tools.signatures import Signature, TypedFunction
from components.types import Task


class ToolError(Exception):
    """The call was a mistake. The policy reads this message as it stands."""


class ToolOutage(Exception):
    """What the tool depends on is down. That says nothing about the policy, so the episode is not scored."""


class Toolset(ABC):
    """One entry of `env.tools`, which offers one or more tools.

    Each episode gets a deep copy, so the constructor has to be cheap.
    """

    shared: ClassVar[Sequence[str]] = ()
    """The attributes that all copies share, such as an index or a client."""

    @abstractmethod
    def signatures(self, name: str) -> list[Signature]:
        """Return the tools that it offers, once it has started. `name` is its key in the config."""

    @abstractmethod
    def invoke(self, call: ToolCall) -> Any:
        """Make the call, and return its result or an awaitable of it."""

    def check(self, tasks: Sequence[Task]) -> None:  # noqa: B027
        """Called once, when the data loads: raise a `BatonError` if it cannot work here."""

    def start(self) -> None:  # noqa: B027
        """Start what all copies share. This is called once in a run, before any copy is made."""

    def shut_down(self) -> None:  # noqa: B027
        """Stop what is shared."""

    def reset(self, task: Task, seed: int) -> None:  # noqa: B027
        """Prepare for a new episode."""

    def close(self) -> None:  # noqa: B027
        """Stop what this episode started. After a time-out it is called while a call still runs."""

    def copy(self) -> Self:
        kept = [getattr(self, name) for name in self.shared if hasattr(self, name)]
        return copy.deepcopy(self, {id(value): value for value in kept})


class Tool(Toolset):
    '''A tool with state. The signature and docstring of its method `call`, plain or async, give its schema.

    ```python
    class Counter(Tool):
        total = 0

        def call(self, amount: int) -> int:
            """Add to the total."""
            self.total += amount
            return self.total
    ```
    '''

    call: Callable[..., Any]

    def signatures(self, name: str) -> list[Signature]:
        return [self.typed.signature(name)]

    def invoke(self, call: ToolCall) -> Any:
        try:
            arguments = self.typed.checked(call.arguments)
        except ValueError as error:
            raise ToolError(f"wrong arguments for {call.name}. {error}") from None
        return self.call(**arguments)

    @functools.cached_property
    def typed(self) -> TypedFunction:
        return TypedFunction(self.call)


class FunctionTool(Tool):
    """A function as a tool. The arguments that the config gave to it are fixed, and hidden from the policy."""

    shared = ("call",)

    def __init__(self, function: Callable[..., Any]) -> None:
        self.call = function
