"""A connection to an MCP server through the official client. All of it runs on the shared loop."""

import asyncio
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import IO, Any

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from components.rewards.answers.tool_calls import ToolCall
from components.tools.base import ToolError, ToolOutage
from components.tools.signatures import Signature
from components.utils.processes import supervised

_MOST_PAGES = 100
_SIGN_OF_LIFE_SECONDS = 10.0


class Link:
    """A connection that reconnects. Losing the server fails the calls in flight, and the next call connects again."""

    def __init__(
        self, command: Sequence[str], url: str | None, secrets: Mapping[str, str], timeout: float, start_timeout: float
    ) -> None:
        self._command, self._url, self._secrets = command, url, secrets
        self._timeout, self._start_timeout = timeout, start_timeout
        self._ready: asyncio.Future[Client] | None = None
        self._hang_up = asyncio.Event()
        self._holders: set[asyncio.Task[None]] = set()
        self._is_closed = False

    async def signatures(self) -> list[Signature]:
        client, cursor, found = await self._client(), None, []
        try:
            for _ in range(_MOST_PAGES):
                page = await asyncio.wait_for(client.list_tools(cursor=cursor), self._start_timeout)
                found += [Signature(tool.name, tool.description or "", tool.input_schema) for tool in page.tools]
                if not (cursor := page.next_cursor):
                    break
        except Exception as error:
            raise ToolOutage(f"The MCP server does not list its tools: {self._in_words(error)}") from None
        return found

    async def call(self, call: ToolCall) -> str:
        """Call a tool.

        A failure is a `ToolError` if the server still answers afterwards, and otherwise a `ToolOutage`.
        """
        client = await self._client()
        try:
            result = await asyncio.wait_for(client.call_tool(call.name, call.arguments), self._timeout)
        except Exception as error:
            if await self._answers(client):
                is_late = isinstance(error, TimeoutError)
                raise ToolError(
                    f"it took more than {self._timeout:g} s." if is_late else self._in_words(error)
                ) from None
            self._drop(client)
            raise ToolOutage(f"The MCP server is lost: {self._in_words(error)}") from None
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(self._without_secrets(text))
        return self._without_secrets(text)

    async def close(self) -> None:
        self._is_closed = True
        self._hang_up.set()
        if self._ready and not self._ready.done():
            for holder in self._holders:
                holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _client(self) -> Client:
        if self._is_closed:
            raise ToolOutage("The MCP server has been shut down")
        if not self._ready:
            self._ready, self._hang_up = asyncio.get_running_loop().create_future(), asyncio.Event()
            holder = asyncio.create_task(self._hold(self._ready, self._hang_up))
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        return await asyncio.shield(self._ready)

    def _drop(self, client: Client) -> None:
        if self._ready and self._ready.done() and self._ready.result() is client:
            self._ready = None
            self._hang_up.set()

    async def _hold(self, ready: asyncio.Future[Client], hang_up: asyncio.Event) -> None:
        """Keep a client open until `hang_up` is set. One task has to both enter and leave its context."""
        cause = "it was shut down"
        with tempfile.TemporaryFile("w+") as log:
            try:
                async with asyncio.timeout(self._start_timeout) as deadline, AsyncExitStack() as stack:
                    ready.set_result(await stack.enter_async_context(Client(await self._transport(stack, log))))
                    deadline.reschedule(None)
                    await hang_up.wait()
            except Exception as error:
                cause = self._without_secrets(_last_line(log)) or self._in_words(error)
            finally:
                if self._ready is ready:
                    self._ready = None
                if not ready.done():
                    ready.set_exception(ToolOutage(f"The MCP server cannot be reached: {cause.rstrip('.')}"))

    async def _transport(self, stack: AsyncExitStack, log: Any) -> Any:
        if self._url:
            headers = [("Authorization", f"Bearer {key}") for key in self._secrets.values()]
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=None))
            return streamable_http_client(self._url, http_client=http)
        program, *arguments = supervised(self._command)
        return stdio_client(StdioServerParameters(command=program, args=arguments, env=dict(self._secrets)), log)

    async def _answers(self, client: Client) -> bool:
        try:
            await asyncio.wait_for(client.list_tools(cache_mode="bypass"), _SIGN_OF_LIFE_SECONDS)
        except Exception:
            return False
        return True

    def _in_words(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        is_late = isinstance(error, TimeoutError)
        return "it did not answer in time" if is_late else self._without_secrets(str(error) or type(error).__name__)

    def _without_secrets(self, text: str) -> str:
        """Replace secrets by their names, since a server's words reach the run's files.

        A short value, such as 1, is no secret.
        """
        for name, value in self._secrets.items():
            text = text.replace(value, f"${name}") if len(value) >= 8 else text
        return text


def _as_text(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return f"({block.type}, not shown)" if text is None else str(text)


def _last_line(log: IO[str]) -> str:
    size = os.fstat(log.fileno()).st_size
    tail = os.pread(log.fileno(), 1000, max(0, size - 1000)).decode(errors="replace")
    return "".join(tail.strip().splitlines()[-1:])
