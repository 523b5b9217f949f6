"""An environment's tools together: whatever a call does, short of an outage, becomes text for the policy."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import to_json

from components.errors import BatonError, ConfigError, did_you_mean
from components.tools.base import FunctionTool, Tool, ToolError, ToolOutage, Toolset
from components.tools.formats import Attempt, Unreadable
from components.tools.signatures import Signature
from components.utils.event_loop import on_shared_loop


@dataclass(frozen=True)
class Result:
    text: str
    failed: bool = False


class Toolbox:
    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.toolsets = {key: _as_toolset(key, entry) for key, entry in entries.items() if entry is not None}
        if not self.toolsets:
            raise ConfigError(
                "The environment has no tools. Name a function, as in env.tools.weather._target_=my_file.weather, "
                "or choose from Baton's, as in env/tools=[python,calculator]."
            )
        self.signatures: dict[str, Signature] = {}
        self._keys: dict[str, str] = {}
        self._awaited: Future[Any] | None = None
        self._is_closed = False

    def __deepcopy__(self, memo: object) -> Self:
        other = copy.copy(self)
        other.toolsets = {key: toolset.copy() for key, toolset in self.toolsets.items()}
        return other

    def start(self) -> None:
        self.signatures, self._keys = {}, {}
        for key, toolset in self.toolsets.items():
            toolset.start()
            for signature in toolset.signatures(key):
                if other := self._keys.get(signature.name):
                    raise ConfigError(
                        f"env.tools.{other} and env.tools.{key} both offer {signature.name}. "
                        "Rename one, or choose among a server's tools with its key `only`."
                    )
                self.signatures[signature.name], self._keys[signature.name] = signature, key

    def run(self, attempt: Attempt) -> Result:
        if self._is_closed:
            raise ToolOutage("its episode has ended")
        if isinstance(attempt, Unreadable):
            return Result(f"Error: the call cannot be read: {attempt.reason}.", failed=True)
        if attempt.name not in self._keys:
            name = attempt.name[:80]
            return Result(f"Error: there is no tool {name}. {did_you_mean(name, self._keys)}", failed=True)
        try:
            value = self.toolsets[self._keys[attempt.name]].invoke(attempt)
            if inspect.isawaitable(value):
                self._awaited = on_shared_loop(_without_exit(value))
                value = self._awaited.result()
            return Result(value if isinstance(value, str) else to_json(value, fallback=_plain).decode())
        except (ToolOutage, BatonError):
            raise
        except ToolError as error:
            return Result(f"Error: {error}", failed=True)
        except (Exception, SystemExit) as error:
            return Result(f"Error: {type(error).__name__}: {error}", failed=True)

    def close(self) -> None:
        self._is_closed = True
        if self._awaited:
            self._awaited.cancel()
        with ExitStack() as stack:
            for toolset in self.toolsets.values():
                stack.callback(toolset.close)

    def shut_down(self) -> None:
        with ExitStack() as stack:
            for toolset in self.toolsets.values():
                stack.callback(toolset.shut_down)


def _as_toolset(key: str, entry: Any) -> Toolset:
    toolset = FunctionTool(entry) if isinstance(entry, functools.partial) or inspect.isroutine(entry) else entry
    if not isinstance(toolset, Toolset):
        raise ConfigError(
            f"env.tools.{key} has to name a function or a subclass of Tool: env.tools.{key}._target_=my_file.NAME. "
            "Baton's own are chosen as in env/tools=[python,search]."
        )
    if isinstance(toolset, Tool):
        if not hasattr(toolset, "call"):
            raise ConfigError(f"env.tools.{key}: {type(toolset).__name__} has to define call.")
        toolset.signatures(key)  # So that a signature without a schema is refused before a model loads.
    return toolset


async def _without_exit(work: Awaitable[Any]) -> Any:
    """Await the work, and turn `SystemExit` into an error of the tool call."""
    try:
        return await work
    except SystemExit as error:
        raise ToolError(f"SystemExit: {error}") from None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
