"""The tools of an MCP server."""

import os
import re
import shlex
import shutil
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, Self

from components.errors import ConfigError, RunError, did_you_mean
from components.rewards.answers.tool_calls import ToolCall
from components.tools.base import ToolOutage, Toolset
from components.tools.signatures import Signature
from components.types import Task
from components.utils.bounds import Positive
from components.utils.event_loop import on_shared_loop
from components.utils.optional import require

if TYPE_CHECKING:
    from components.tools.mcp_link import Link

_SECRET_IN_URL = re.compile(r"//[^/?#]*@|[?&][\w-]*(?:key|token|secret|password)=", re.IGNORECASE)


class McpServer(Toolset):
    """The tools of one MCP server, under the server's names for them. All episodes share one connection."""

    def __init__(
        self,
        command: list[str] | str | None = None,
        url: str | None = None,
        variables: list[str] | None = None,
        api_key_env: str | None = None,
        only: list[str] | None = None,
        timeout: Positive = 30.0,
        start_timeout: Positive = 60.0,
    ) -> None:
        try:
            self.command = shlex.split(command) if isinstance(command, str) else command or []
        except ValueError as error:
            raise ConfigError(f"The MCP server's command cannot be read ({error}). Write it as a list.") from None
        self.url, self.variables, self.api_key_env = url, variables or [], api_key_env
        self.only, self.timeout, self.start_timeout = only, timeout, start_timeout
        if bool(self.command) == bool(url):
            raise ConfigError("An MCP server needs either env.tools.mcp.command=COMMAND or env.tools.mcp.url=URL.")
        if url and _SECRET_IN_URL.search(url):
            raise ConfigError("The MCP server's url holds a secret. Name a variable that holds it in api_key_env.")
        if url and not re.match(r"https?://[^/]", url):
            raise ConfigError("The MCP server's url has to begin with http:// or https://.")
        if (url and variables) or (self.command and api_key_env):
            raise ConfigError("An MCP server's `variables` go with a command, and its api_key_env with a url.")
        if not all(name.isidentifier() for name in self._variable_names):
            raise ConfigError("An MCP server's `variables` and api_key_env take names of variables, not their values.")
        require("mcp", "mcp", "A tool from an MCP server")
        self._link: Link | None = None
        self._signatures: list[Signature] = []

    def copy(self) -> Self:
        return self

    def check(self, tasks: Sequence[Task]) -> None:
        if not all(map(os.environ.get, self._variable_names)):
            # Not by name: it may be a key that was pasted in the name's place.
            raise ConfigError(
                "A variable that the MCP server's `variables` or api_key_env names is not set. Export it."
            )
        if self.command and not shutil.which(self.command[0]):
            raise ConfigError(f"The MCP server's command {self.command[0]} is not found. Install it, or give its path.")

    def start(self) -> None:
        from components.tools.mcp_link import Link

        self.check(())
        secrets = {name: os.environ[name] for name in self._variable_names}
        self._link = Link(self.command, self.url, secrets, self.timeout, self.start_timeout)
        try:
            offered = {each.name: each for each in on_shared_loop(self._link.signatures()).result()}
        except ToolOutage as error:
            raise RunError(f"{error}. Check that it runs, and its command or url.") from None
        for name in (name for name in self.only or () if name not in offered):
            raise ConfigError(f"The MCP server has no tool {name}. {did_you_mean(name, offered)}")
        self._signatures = [offered[name] for name in dict.fromkeys(self.only or offered)]
        if not self._signatures:
            raise RunError("The MCP server offers no tools. Name another.")

    def signatures(self, name: str) -> list[Signature]:
        return self._signatures

    def invoke(self, call: ToolCall) -> Awaitable[str]:
        assert self._link
        return self._link.call(call)

    def shut_down(self) -> None:
        link, self._link = self._link, None
        if link:
            on_shared_loop(link.close()).result()

    @property
    def _variable_names(self) -> list[str]:
        return [self.api_key_env] if self.api_key_env else self.variables
