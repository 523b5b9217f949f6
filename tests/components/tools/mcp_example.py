"""An MCP server for the tests: on stdio or, given a listening socket's number, on that socket."""

import asyncio
import os
import socket
import subprocess
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("example")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def spawn() -> str:
    return f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}"


@server.tool()
async def wait() -> None:
    await asyncio.sleep(600)


@server.tool()
def die() -> None:
    os._exit(1)


def guarded(app):
    async def check(scope, receive, send):
        if scope["type"] != "http" or (b"authorization", b"Bearer open-sesame") in scope["headers"]:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    return check


if __name__ == "__main__" and sys.argv[1:]:
    uvicorn.Server(uvicorn.Config(guarded(server.streamable_http_app()))).run([socket.socket(fileno=int(sys.argv[1]))])
elif __name__ == "__main__":
    server.run()
