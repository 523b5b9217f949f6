"""Runs in the interpreter that has verifiers, whose dependencies conflict with Baton's. It imports nothing of Baton.

`tasks SETTINGS` prints a JSON line for each task, and then null. `serve SETTINGS` plays an episode for each line of
its input.
"""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO, Any


def main(mode: str, settings: dict[str, Any]) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sys.path.append(settings["folder"])
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}"
    from verifiers.v1.utils.loaders import load_environment, load_taskset, resolve_env_config

    config = resolve_env_config(_with_defaults(settings))
    if mode == "serve":
        asyncio.run(_serve(load_environment(config), replies))
        return
    for task in load_taskset(config.taskset).take(settings["problems"]):
        shown = task.data.model_dump(mode="json", include={"idx", "name", "prompt"}, exclude_none=True)
        print(json.dumps(shown | {"key": task.key}), file=replies)
    print("null", file=replies)


def _with_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Left to itself, verifiers would run its agents in a cloud, and give a shell to one without a harness."""
    from verifiers.v1.configs.agent import agent_config_fields
    from verifiers.v1.utils.loaders import default_harness_id, env_config_type

    options, taskset = dict(settings["options"]), settings["taskset"]
    options["taskset"] = {**options.get("taskset", {}), "id": taskset}
    declared = env_config_type(taskset, options.get("id", "")).model_construct()
    for name, agent in agent_config_fields(declared).items():
        own = {"runtime": {"type": settings["runtime"]}} if settings.get("runtime") else {}
        if agent.harness is None and default_harness_id(taskset) == "bash":
            own["harness"] = {"id": "null"}
        options[name] = own | options.get(name, {})
    return options


async def _serve(env: Any, replies: IO[str]) -> None:
    upcoming = iter(env.taskset)
    known: list[Any] = []
    playing: dict[int, asyncio.Task[None]] = {}
    endpoints: dict[str, str] = {}

    async def play(request: dict[str, Any]) -> None:
        try:
            endpoints[request["api_key"]] = request["base_url"]
            while len(known) <= request["idx"]:
                known.append(next(upcoming))
            reply = await _episode(env, known[request["idx"]], request, relay)
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        finally:
            del playing[request["id"]], endpoints[request["api_key"]]
        print(json.dumps(reply | {"id": request["id"]}), file=replies)

    async with _relaying(endpoints) as relay, env.serving():
        print(json.dumps({"id": 0}), file=replies)
        while line := await asyncio.to_thread(sys.stdin.readline):
            if "idx" in (request := json.loads(line)):
                playing[request["id"]] = asyncio.create_task(play(request))
            elif request["id"] in playing:
                playing[request["id"]].cancel()
        for each in (left := list(playing.values())):
            each.cancel()
        await asyncio.gather(*left, return_exceptions=True)


@asynccontextmanager
async def _relaying(endpoints: dict[str, str]) -> AsyncIterator[str]:
    """verifiers never closes the client of an API key. So an episode's key is its model's name, which this reads."""
    from aiohttp import ClientSession, ClientTimeout, TCPConnector, web

    async def forward(request: web.Request) -> web.Response:
        if (key := (await request.json()).get("model")) not in endpoints:
            raise web.HTTPUnauthorized
        url, headers = endpoints[key] + request.path, {"Authorization": f"Bearer {key}"}
        async with session.post(url, data=await request.read(), headers=headers) as answer:
            return web.Response(body=await answer.read(), status=answer.status, content_type=answer.content_type)

    application = web.Application(client_max_size=1 << 25)
    application.router.add_post("/{path:.*}", forward)
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    async with ClientSession(connector=TCPConnector(limit=0), timeout=ClientTimeout()) as session:
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()


async def _episode(env: Any, task: Any, request: dict[str, Any], relay: str) -> dict[str, Any]:
    from verifiers.v1.clients import ModelContext
    from verifiers.v1.configs.client import EvalClientConfig

    if task.key != request["key"]:
        return {"error": "the taskset gives other tasks each time that it is loaded"}
    client = EvalClientConfig(base_url=relay, api_key_var="BATON_NO_KEY")
    episode = await env.run_episode(task, ModelContext(request["api_key"], client))
    if not episode.ok:
        errors = [*episode.errors, *(error for trace in episode.traces for error in trace.errors)]
        return {"error": "; ".join(f"{error.type}: {error.message}" for error in errors)}
    trained = [trace for trace in episode.traces if trace.agent.trainable]
    if len(trained) != 1:
        return {"error": f"it has {len(trained)} agents to train, and Baton gives an episode one reward"}
    (trace,) = trained
    parts = {name: each.value for name, each in trace.rewards.items() if each is not None}
    return {
        "reward": trace.reward,
        "metrics": parts | {name: each for name, each in trace.metrics.items() if each is not None},
    }


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
