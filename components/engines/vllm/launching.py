"""Gets servers ready for a run: starts them on GPUs or nodes that no rank uses, or checks the user's own."""

import itertools
import json
import os
import secrets
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch

from components.engines.base import EngineContext
from components.engines.vllm import routing
from components.engines.vllm.arguments import engine_arguments, environment
from components.engines.vllm.authentication import SECRET_VARIABLE
from components.engines.vllm.dispatcher import GENERATE
from components.engines.vllm.served_model import ServedModel
from components.engines.vllm.server import Refused, Server, ServerError, ServerProcess, Unauthorised, free_ports
from components.engines.vllm.server_pool import Replica, ServerPool
from components.engines.vllm.settings import LOOPBACK, ServerSettings
from components.errors import ConfigError, RunError
from components.models.policy import Policy

_NEEDS = (
    "Start it with VLLM_SERVER_DEV_MODE=1 and --enable-scale-out --logprobs-mode processed_logprobs "
    "--generation-config vllm."
)


def visible_gpus() -> list[str]:
    """Return the GPUs' names as CUDA_VISIBLE_DEVICES has them, in torch's order."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in named.split(",")] if named else list(map(str, range(torch.cuda.device_count())))


def share_out_gpus(settings: ServerSettings, visible: Sequence[str], taken: Collection[str]) -> list[list[str]]:
    """Divide the GPUs that no rank has taken among the servers, and return those of each server."""
    spare, each = [gpu for gpu in visible if gpu not in taken], settings.tensor_parallel
    count = settings.servers or max(1, len(spare) // each)
    if count * each > len(spare):
        raise ConfigError(
            f"The vLLM servers need {count * each} of this machine's GPUs to themselves, and the ranks leave "
            f"{len(spare)} of {len(visible)}. Lower hardware.devices, under SLURM raise "
            "hardware.sbatch.gpus-per-node, or let engine=vllm share the ranks' GPUs. "
            "A run of a local grid or study sees only its ranks' GPUs, so give it engine.urls."
        )
    return [spare[index * each : (index + 1) * each] for index in range(count)]


def launch(
    settings: ServerSettings,
    policy: Policy,
    model: ServedModel,
    device: torch.device,
    site: EngineContext,
    taken: Collection[str],
    stack: ExitStack,
) -> tuple[ServerPool, list[str], str, bool]:
    """Return a pool of servers that answer, their URLs, their secret, and whether they report the experts they choose.

    Closing `stack` ends all that was started.
    """
    if settings.transfer == "nccl" and device.type != "cuda":
        raise ConfigError("engine.transfer=nccl needs a GPU. Set engine.transfer=auto.")
    # An adapter is small, vLLM reads it only from files, and its base is sent just once.
    nccl = device.type == "cuda" and settings.transfer != "files" and not model.has_adapter
    has_files = bool(settings.weights_dir) or all(
        urlsplit(url).hostname in (LOOPBACK, "localhost") for url in settings.urls
    )
    if not (nccl or has_files):
        raise ConfigError("Weights reach these servers as files. Set engine.weights_dir to a folder that they see too.")
    variables = environment(device, networked=site.size > 1 or bool(settings.urls or site.server_nodes))
    # A server only warns of weights that it left out, so its log is never quieter than that.
    log_level = level if (level := variables["VLLM_LOGGING_LEVEL"].upper()) in ("DEBUG", "INFO") else "WARNING"
    if nccl:
        os.environ.update(variables)  # This process imports vLLM too.
    # Other nodes do not see this one's temporary folder, but the job runs in its working folder on all of them.
    shared = settings.weights_dir or ("." if site.server_nodes else None)
    if shared:
        Path(shared).mkdir(parents=True, exist_ok=True)
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="baton-vllm-", dir=shared))).absolute()
    secret = os.environ.get(SECRET_VARIABLE, "") if settings.urls else secrets.token_urlsafe(32)
    replicas = [Replica(Server(url.rstrip("/"), settings.timeout, secret)) for url in settings.urls]
    if not replicas:
        visible = visible_gpus() if device.type == "cuda" else []
        # A job's nodes have equally many GPUs.
        shares = (
            share_out_gpus(settings, visible, () if site.server_nodes else taken)
            if visible
            else [[]] * (settings.servers or 1)
        )
        arguments = engine_arguments(settings, policy, model, device, site, scratch / "model")
        arguments |= {"enable_scale_out": True, "disable_uvicorn_access_log": True}
        if nccl:
            arguments["weight_transfer_config"] = {"backend": "nccl"}
        variables |= {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1", "VLLM_API_KEY": ""}
        variables |= {"GLOO_SOCKET_IFNAME": "lo", "VLLM_HOST_IP": LOOPBACK, "VLLM_LOGGING_LEVEL": log_level}
        places = list(itertools.product((site.server_nodes or {LOOPBACK: ()}).items(), shares))
        for port, ((host, launcher), own) in zip(free_ports(len(places)), places, strict=True):
            gpus = [visible.index(gpu) for gpu in own]
            process = ServerProcess(
                arguments | {"host": host, "port": port}, variables, secret, scratch, gpus, launcher
            )
            stack.callback(process.stop)
            replicas.append(Replica(Server(process.url, settings.timeout, secret), process))
    deadline = time.monotonic() + settings.timeout
    reports_routes = policy.replays_routing
    for replica in replicas:
        _wait_for(replica, deadline)
        if replica.process:
            reports_routes &= bool(replica.process.arguments.get(routing.OPTION))
        elif not _checked_sample(replica.server).get("routed_experts") and reports_routes:
            routing.say_not_reported(f"{replica.server.url} was started without --enable-return-routed-experts")
            reports_routes = False
    pool = ServerPool(replicas, scratch, device if nccl else None, settings.timeout, has_files=has_files)
    return stack.enter_context(closing(pool)), [replica.server.url for replica in replicas], secret, reports_routes


def _wait_for(replica: Replica, deadline: float) -> None:
    while True:
        try:
            replica.server.call("/health")
            return
        except Unauthorised:
            raise
        except ServerError as error:
            if replica.process and replica.process.ended:
                _start_again_or_raise(replica.process)
            if time.monotonic() > deadline:
                raise RunError(f"{error}. If it is still starting, raise engine.timeout.") from None
        time.sleep(0.25)


def _start_again_or_raise(process: ServerProcess) -> None:
    """A server that has ended while starting gets another try only if it cannot report experts."""
    errors = process.logged_errors()
    if not (process.arguments.get(routing.OPTION) and routing.is_refusal(errors)):
        raise RunError(
            f"A vLLM server could not start:\n{errors}\nCheck engine.options and engine.gpu_share. engine=native "
            "serves any model."
        ) from None
    process.arguments[routing.OPTION] = False
    process.start()


def _checked_sample(server: Server) -> dict[str, Any]:
    """Sample a token, to check that the server has the routes and settings that Baton needs.

    With top-k 1, a processed log-probability is 0.
    """
    sampling = {"max_tokens": 1, "top_k": 1, "logprobs": 0, "detokenize": False}
    try:
        server.call("/weight_info")
        server.post("/resume")  # A run may have been killed in the middle of a sync.
        (choice,) = json.loads(server.post(GENERATE, {"token_ids": [0], "sampling_params": sampling}))["choices"]
    except Refused as error:
        raise ConfigError(f"{error}\n{_NEEDS}") from None
    if choice["logprobs"]["content"][0]["logprob"] < -1e-6:
        raise ConfigError(f"The vLLM server at {server.url} reports log-probabilities before temperature. {_NEEDS}")
    return dict(choice)
