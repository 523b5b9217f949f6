"""The secret that a vLLM server asks of every request. vLLM's own `--api-key` leaves the weight routes open."""

import os
import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

SECRET_VARIABLE = "BATON_VLLM_SECRET"
"""It carries the secret to a server, since any local user can read a command line."""

Send = Callable[[Mapping[str, Any]], Awaitable[None]]


def headers(secret: str) -> dict[str, str]:
    """What a client adds to its requests. A server that the user runs may have no secret."""
    return {"Authorization": f"Bearer {secret}"} if secret else {}


class RequireSecret:
    """ASGI middleware, for vLLM's `--middleware`, that turns away every request without the secret."""

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app = app
        self._secret = os.environ.get(SECRET_VARIABLE, "")

    async def __call__(self, scope: Mapping[str, Any], receive: object, send: Send) -> None:
        if scope["type"] == "lifespan" or self._is_allowed(scope):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send({"type": "http.response.start", "status": 401, "headers": [(b"www-authenticate", b"Bearer")]})
            await send({"type": "http.response.body", "body": f"It needs the secret in {SECRET_VARIABLE}.".encode()})

    def _is_allowed(self, scope: Mapping[str, Any]) -> bool:
        """A server that was given no secret lets nobody in."""
        given = dict(scope["headers"]).get(b"authorization", b"")
        return bool(self._secret) and secrets.compare_digest(given, f"Bearer {self._secret}".encode())
