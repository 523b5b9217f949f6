"""The arguments that vLLM is given, in process and as a server, so that it samples from exactly the policy."""

import copy
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch

from components.engines.base import EngineContext, Request
from components.engines.vllm.images import vision_arguments
from components.engines.vllm.settings import LOOPBACK, VllmSettings
from components.models.policy import Policy
from components.models.vision.towers import tower_weights

_ADAPTER_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""The sizes that vLLM has kernels for. A smaller adapter is padded."""
_CPU_CACHE_BYTES = 1 << 30
_UNPLANNED_GPU_SHARE = 0.3
"""The share of GPU memory for a model whose needs could not be estimated."""


def environment(device: torch.device, *, networked: bool) -> dict[str, str]:
    """Variables that vLLM reads when it is imported. Unless it is `networked`, all of its sockets are on loopback."""
    defaults = {"VLLM_LOGGING_LEVEL": "ERROR", "VLLM_HOST_IP": LOOPBACK}
    if not networked:
        defaults |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    if device.type == "cpu":
        defaults["TORCHDYNAMO_DISABLE"] = "1"  # Compiling the sampler takes longer than it saves.
    fixed = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | fixed


def serves_adapter(settings: VllmSettings, policy: Policy, device: torch.device) -> bool:
    """Whether LoRA goes to vLLM as an adapter. Merging rounds a small update away in bfloat16, and moves more bytes."""
    if not policy.adapter or settings.merge_lora:
        return False
    if any(weight.requires_grad for weight in tower_weights(policy.model)):  # vLLM would ignore those adapters.
        return False
    has_kernels = device.type == "cpu" or policy.dtype != torch.float32
    return has_kernels and policy.adapter.r <= _ADAPTER_RANKS[-1] and not policy.adapter.fan_in_fan_out


def engine_arguments(
    settings: VllmSettings, policy: Policy, device: torch.device, site: EngineContext, folder: Path
) -> dict[str, Any]:
    """Return vLLM's engine arguments.

    It starts from a config written to `folder`, with no download and no tokenizer.
    """
    config = copy.deepcopy(policy.model.config)
    config.architectures = [type(policy.model).__name__]
    config.dtype = policy.dtype
    config.save_pretrained(folder)
    arguments = {
        "model": str(folder),
        "load_format": "dummy",
        "skip_tokenizer_init": True,
        "generation_config": "vllm",
        "logprobs_mode": "processed_logprobs",
        "dtype": str(policy.dtype).removeprefix("torch."),
        "max_model_len": site.longest,
        "max_num_seqs": settings.max_sequences,
        "tensor_parallel_size": settings.tensor_parallel,
        "disable_log_stats": True,
        "use_tqdm_on_load": False,
    }
    if device.type == "cpu":
        arguments |= {"enforce_eager": True, "kv_cache_memory_bytes": _CPU_CACHE_BYTES}
        # After part of a prompt vLLM rewinds the request's generator, which raises on a CPU.
        arguments["enable_chunked_prefill"] = False
    else:
        arguments["gpu_memory_utilization"] = settings.gpu_share or _UNPLANNED_GPU_SHARE
    if policy.images:
        arguments |= vision_arguments(policy.images, site.tokenizer, folder)
    if serves_adapter(settings, policy, device):
        arguments |= {"enable_lora": True, "max_lora_rank": min(r for r in _ADAPTER_RANKS if r >= policy.adapter.r)}
    return arguments | settings.options


def sampling_parameters(request: Request, stop_tokens: Collection[int]) -> dict[str, Any]:
    """Return the parameters of one sample. With `n`, vLLM would use seed + index, which neighbouring seeds share."""
    decoding = request.decoding
    return {
        "seed": request.seed,
        "max_tokens": decoding.max_tokens,
        "temperature": decoding.temperature,
        "top_p": decoding.top_p,
        "top_k": decoding.top_k or 0,
        "stop_token_ids": sorted(stop_tokens),
        "ignore_eos": True,  # Only the tokens above end a response.
        "logprobs": 0,
        "detokenize": False,
    }
