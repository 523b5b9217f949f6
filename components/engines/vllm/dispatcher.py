"""Sends one rank's requests to the servers, from a thread that works on while the trainer computes."""

import asyncio
import resource
import threading
import time
from collections import Counter
from collections.abc import Collection, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp

from components.engines.vllm.arguments import sampling_parameters
from components.engines.vllm.authentication import headers
from components.engines.vllm.resuming import PendingRequest, new_name
from components.engines.vllm.routing import RouteReader
from components.errors import RunError

GENERATE = "/inference/v1/generate"

_SHORT_TIMEOUT = aiohttp.ClientTimeout(total=10)
_ABORT_SECONDS = 30.0
_NO_ANSWER = (aiohttp.ClientError, TimeoutError)


@dataclass(frozen=True)
class ServedWeights:
    """The weights that servers should have."""

    label: str
    adapter: str | None
    version: int


@dataclass
class _InFlight:
    task: asyncio.Task[None]
    withdrawn: bool = False
    url: str | None = None
    name: str = ""


class Dispatcher:
    """Sends requests and retries failed ones. Responses are not streamed, which would cost some work for every token.

    So what a dying server had sampled is lost. It is sampled again with the same seed, which favours no response.
    """

    def __init__(
        self, urls: Sequence[str], secret: str, stop_tokens: Collection[int], timeout: float, routes: RouteReader | None
    ) -> None:
        self._route_reader = routes
        self._urls, self._stop_tokens, self._timeout = urls, stop_tokens, timeout
        self._serving = ServedWeights("", None, -1)
        self._ready: set[str] = set()
        self._server_of_prompt: dict[int, str] = {}
        self._loads: Counter[str] = Counter()
        self._flights: dict[PendingRequest, _InFlight] = {}
        self._failure: Exception | None = None
        self._progress = threading.Event()
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # Each request has a socket.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="vllm-requests", daemon=True)
        self._thread.start()
        self._run(self._open(secret))

    def expect(self, serving: ServedWeights) -> None:
        """Use only servers that have these weights from now on. No request may be in flight."""
        self._run(self._expect(serving))

    def send(self, rows: Sequence[PendingRequest]) -> None:
        self._loop.call_soon_threadsafe(self._start_requests, rows)

    def wait(self, seconds: float) -> None:
        """Wait up to `seconds` for a request to finish."""
        self._progress.wait(seconds)
        self._progress.clear()
        if self._failure:
            raise self._failure

    def withdraw(self, rows: Sequence[PendingRequest]) -> None:
        self._run(self._withdraw(rows))

    def close(self) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _open(self, secret: str) -> None:
        # A kept connection that the server has just closed would look like a dead server.
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        timeout = aiohttp.ClientTimeout(sock_connect=60)
        self._http = aiohttp.ClientSession(connector=connector, timeout=timeout, headers=headers(secret))
        self._prober = asyncio.create_task(self._keep_probing())

    async def _close(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()  # A server drops a request whose connection closes.
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._http.close()

    async def _expect(self, serving: ServedWeights) -> None:
        self._serving, self._ready, self._server_of_prompt = serving, set(), {}
        await asyncio.gather(*map(self._probe, self._urls))

    async def _keep_probing(self) -> None:
        last_ready = time.monotonic()
        while True:
            await asyncio.sleep(0.25)
            await asyncio.gather(*(self._probe(url) for url in self._urls if url not in self._ready))
            if self._ready or not self._flights:
                last_ready = time.monotonic()
            elif time.monotonic() - last_ready > self._timeout:
                self._failure = RunError(
                    f"For {self._timeout:g} s (engine.timeout) no vLLM server has served this run's weights: "
                    f"{', '.join(self._urls)}. Start them again, and resume the run."
                )

    async def _probe(self, url: str) -> None:
        with suppress(*_NO_ANSWER):
            async with self._http.get(f"{url}/weight_info", timeout=_SHORT_TIMEOUT, raise_for_status=True) as response:
                if (await response.json())["weight_version"] == self._serving.label:
                    self._ready.add(url)

    def _start_requests(self, rows: Sequence[PendingRequest]) -> None:
        for row in rows:
            self._flights[row] = _InFlight(self._loop.create_task(self._complete(row)))

    async def _complete(self, row: PendingRequest) -> None:
        flight, failures = self._flights[row], 0
        try:
            while not (row.finished or flight.withdrawn):
                if not self._ready:
                    await asyncio.sleep(0.1)
                elif problem := await self._try(row, flight, self._choose(row)):
                    failures += 1
                    if failures > 3 + len(self._urls):
                        raise RunError(f"A request failed on a vLLM server {failures} times. The last time: {problem}")
        except Exception as error:
            self._failure = error
        finally:
            del self._flights[row]
            self._progress.set()

    def _choose(self, row: PendingRequest) -> str:
        """The server that has this prompt in its cache, or else the one with the fewest of this rank's requests."""
        prompt = hash(row.request.prompt)
        if self._server_of_prompt.get(prompt) not in self._ready:
            self._server_of_prompt[prompt] = min(
                (url for url in self._urls if url in self._ready), key=self._loads.__getitem__
            )
        return self._server_of_prompt[prompt]

    async def _try(self, row: PendingRequest, flight: _InFlight, url: str) -> str | None:
        """Send the request once. Return what went wrong if a retry may help, and otherwise None."""
        flight.url, flight.name = url, new_name()
        self._loads[url] += 1
        try:
            problem = await self._ask(row, url, flight.name)
        except _NO_ANSWER as error:
            problem = f"{url} did not answer ({error!r})."
        finally:
            flight.url = None
            self._loads[url] -= 1
        if problem:
            self._ready.discard(url)
        return problem

    async def _ask(self, row: PendingRequest, url: str, name: str) -> str | None:
        rest, serving = row.rest(), self._serving
        body = {
            "request_id": name,
            "model": serving.adapter,
            "token_ids": rest.prompt,
            "sampling_params": sampling_parameters(rest, self._stop_tokens),
        }
        async with self._http.post(url + GENERATE, json=body) as response:
            if not response.ok:
                problem = f"{url} answered {response.status}: {(await response.text())[:500]}"
                if response.status == 400:
                    raise RunError(f"The vLLM server at {problem}")
                return problem
            (choice,) = (await response.json())["choices"]
        if tokens := choice["token_ids"]:
            # A server that was restarted between two requests answers as readily with its dummy weights.
            if {span["version"] for span in choice["weight_versions"] or ()} != {serving.label}:
                return f"{url} sampled from weights that are not this run's. Is another run using it?"
            logprobs = [entry["logprob"] for entry in choice["logprobs"]["content"]]
            row.extend(tokens, logprobs, serving.version, choice["finish_reason"])
            if self._route_reader:
                row.add_routes(self._route_reader.from_answer(choice.get("routed_experts")))
        return None

    async def _withdraw(self, rows: Sequence[PendingRequest]) -> None:
        flights = [self._flights[row] for row in rows if row in self._flights]
        for flight in flights:
            flight.withdrawn = True
        deadline = time.monotonic() + _ABORT_SECONDS
        # Again and again, since an abort can overtake its request.
        while flights := [flight for flight in flights if not flight.task.done()]:
            if time.monotonic() > deadline:
                for flight in flights:
                    flight.task.cancel()
            await asyncio.gather(*(self._abort(url, flights) for url in self._urls))
            await asyncio.wait([flight.task for flight in flights], timeout=0.05)

    async def _abort(self, url: str, flights: Sequence[_InFlight]) -> None:
        if names := [f"generate-tokens-{flight.name}" for flight in flights if flight.url == url]:
            with suppress(*_NO_ANSWER):
                async with self._http.post(
                    f"{url}/abort_requests", json={"request_ids": names}, timeout=_SHORT_TIMEOUT
                ):
                    pass
