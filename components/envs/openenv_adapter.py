"""An OpenEnv environment, played over its server's WebSocket through OpenEnv's own client."""

import json
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from components.envs.base import Env, Step
from components.errors import ConfigError
from components.types import Task
from components.utils.event_loop import on_shared_loop
from components.utils.optional import require
from components.utils.thinking import without_thinking

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat

_FENCED = re.compile(r"```\w*\n(.*?)```", re.DOTALL)
_BOOKKEEPING = ("metadata", "done", "reward")
_TOOL_ACTIONS = ("Action", "CallToolAction", "ListToolsAction")
_SECONDS = 30.0


@dataclass
class OpenEnvAdapter(Env):
    """Each episode is a session. A reply is the action's one text field if it has only that, and otherwise JSON."""

    url: str | None = None
    instructions: str = ""
    observation: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)

    shared = ("_schema",)

    def __post_init__(self) -> None:
        if not self.url:
            raise ConfigError(
                "env=openenv needs the address of the environment's server, as in env.url=http://localhost:8000."
            )
        self._client: Any = None

    def start(self, text: "PromptFormat") -> None:
        require("openenv", "openenv", "env=openenv")
        import httpx2

        try:
            self._schema = (
                httpx2.get(f"{str(self.url).rstrip('/')}/schema", timeout=_SECONDS).raise_for_status().json()["action"]
            )
            self._field = _text_field(self._schema)
            self._form = "" if self._field else on_shared_loop(self._describe_actions()).result()
        except (httpx2.HTTPError, OSError, ValueError, LookupError, RuntimeError) as error:
            raise ConfigError(f"No OpenEnv server answers at env.url={self.url} ({error}).") from None

    async def reset(self, task: Task, seed: int) -> str:
        self._client = await self._connected()
        result = await self._client.reset(seed=seed % 2**31, **self.arguments)
        return "\n".join(filter(None, [self.instructions, self._form, self._shown(result.observation)]))

    async def step(self, action: str) -> Step:
        said = without_thinking(action).strip()
        if (move := {self._field: said} if self._field else _as_object(said)) is None:
            return Step("Reply with one JSON object.", valid=False)
        try:
            result = await self._client.step(move)
        except RuntimeError as error:
            if "VALIDATION_ERROR" not in str(error):
                raise
            return Step("That is no valid action.", valid=False)
        return Step(self._shown(result.observation), float(result.reward or 0), bool(result.done))

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _connected(self) -> Any:
        from openenv.core import GenericEnvClient

        client = GenericEnvClient(base_url=self.url)
        await client.connect()
        return client

    async def _describe_actions(self) -> str:
        if self._schema.get("title") not in _TOOL_ACTIONS:
            fields = {
                name: each for name, each in self._schema.get("properties", {}).items() if name not in _BOOKKEEPING
            }
            described = json.dumps(fields | self._schema.get("$defs", {}))
            return f"Reply with one JSON object that has these fields: {described}"
        client = await self._connected()
        try:
            tools = (await client.step({"type": "list_tools"})).observation["tools"]
        finally:
            await client.close()
        form = '{"type": "call_tool", "tool_name": NAME, "arguments": {KEY: VALUE}}'
        return f"Reply with {form} to call one of these tools: {json.dumps(tools)}"

    def _shown(self, observation: dict[str, Any]) -> str:
        if self.observation and self.observation not in observation:
            raise ConfigError(f"env.observation={self.observation} is none of the fields {', '.join(observation)}.")
        fields = {name: value for name, value in observation.items() if name not in _BOOKKEEPING}
        shown = observation[self.observation] if self.observation else fields
        return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)


def _text_field(schema: dict[str, Any]) -> str | None:
    required = schema.get("required", [])
    is_text = len(required) == 1 and schema["properties"][required[0]].get("type") == "string"
    return required[0] if is_text and schema.get("title") not in _TOOL_ACTIONS else None


def _as_object(said: str) -> dict[str, Any] | None:
    fenced = _FENCED.search(said)
    try:
        value = json.loads(fenced[1] if fenced else said)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
