"""The HTTP server that agents call. It listens on loopback, and only passes their calls on."""

import asyncio
import os
import queue
import secrets
import tempfile
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from components.envs.agents.api import MODEL, Answer, ApiError, Call, ChatCall, TextCall
from components.envs.agents.base import Access

_HOST = "127.0.0.1"
_MOST_BYTES = 16 << 20
_ROUTES: dict[str, type[Call]] = {"/v1/chat/completions": ChatCall, "/v1/completions": TextCall}


@dataclass(eq=False)
class Arrival:
    """A call that waits for its answer, or the error that a malformed one is to get."""

    api_key: str
    call: Call | ApiError
    time: float = field(default_factory=time.monotonic)
    answer: Future[Answer | ApiError] = field(default_factory=Future)

    def settle(self, answer: Answer | ApiError) -> bool:
        """Send the answer. Returns False if the client has hung up."""
        with suppress(InvalidStateError):
            self.answer.set_result(answer)
            return True
        return False


class Endpoint:
    """It has a thread of its own, since an agent may block the one that the user's async code runs on."""

    def __init__(self, *, with_socket: bool) -> None:
        self.arrivals: queue.SimpleQueue[Arrival | None] = queue.SimpleQueue()
        """None only wakes the reader."""
        self._keys: set[str] = set()
        self._cleanup, self._socket = ExitStack(), None
        if with_socket:
            self._socket = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="baton-"))) / "socket"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="endpoint", daemon=True)
        self._thread.start()
        self._runner = asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        self._bypass_proxies()

    def grant(self) -> Access:
        self._keys.add(key := f"baton-{secrets.token_urlsafe(24)}")
        return Access(f"http://{_HOST}:{self._runner.addresses[0][1]}/v1", key, self._socket)

    def revoke(self, api_key: str) -> None:
        self._keys.discard(api_key)

    def close(self) -> None:
        with self._cleanup:
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _listen(self) -> web.AppRunner:
        application = web.Application(client_max_size=_MOST_BYTES)
        application.router.add_route("*", "/{path:.*}", self._respond)
        runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, _HOST, 0, backlog=4096).start()
        if self._socket:
            await web.UnixSite(runner, self._socket, backlog=4096).start()
        return runner

    def _bypass_proxies(self) -> None:
        """Where `http_proxy` is set, clients would send their keys and prompts there."""
        hosts = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
        if hosts != "*" and _HOST not in hosts.split(","):
            os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"{hosts},{_HOST}".lstrip(",")

    async def _respond(self, request: web.Request) -> web.Response:
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        answer: Answer | ApiError
        if key not in self._keys:
            answer = wrong_key()
        elif (request.method, request.path) == ("GET", "/v1/models"):
            listed = {"id": MODEL, "object": "model", "created": 0, "owned_by": "baton"}
            return web.json_response({"object": "list", "data": [listed]})
        else:
            self.arrivals.put(arrival := Arrival(key, await _read(request)))
            answer = await asyncio.wrap_future(arrival.answer)
        if isinstance(answer, ApiError):
            return web.json_response(answer.body, status=answer.status)
        if answer.call.stream:
            return web.Response(body=answer.as_events(), content_type="text/event-stream")
        return web.json_response(answer.whole())


def wrong_key() -> ApiError:
    return ApiError("Incorrect API key provided, or its episode has ended.", "invalid_api_key", status=401)


async def _read(request: web.Request) -> Call | ApiError:
    if request.method != "POST" or request.path not in _ROUTES:
        served = " and ".join(_ROUTES)
        return ApiError(
            f"There is no {request.method} {request.path}. Baton serves {served}.", "unknown_url", status=404
        )
    try:
        return _ROUTES[request.path].parse(await request.read())
    except web.HTTPRequestEntityTooLarge:
        return ApiError(f"The request has more than {_MOST_BYTES >> 20} MB.", "request_too_large", status=413)
    except ApiError as error:
        return error
