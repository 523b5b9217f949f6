"""The arguments that vLLM is given, in process and as a server, so that it samples from exactly the policy."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch

from components.engines.base import EngineContext, Request
from components.engines.vllm import routing
from components.engines.vllm.adapters import adapter_arguments
from components.engines.vllm.images import vision_arguments
from components.engines.vllm.served_model import ServedModel
from components.engines.vllm.settings import LOOPBACK, VllmSettings
from components.engines.vllm.worker_extension import WorkerExtension
from components.errors import ConfigError
from components.models.policy import Policy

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


def engine_arguments(
    settings: VllmSettings, policy: Policy, model: ServedModel, device: torch.device, site: EngineContext, folder: Path
) -> dict[str, Any]:
    """Return vLLM's engine arguments.

    It starts from a config written to `folder`, with no download and no tokenizer.
    """
    _require_one_rope(model.skeleton.config.get_text_config(), site.longest)
    _require_kernels(model.skeleton.config.get_text_config(), policy.dtype)
    model.save_config(folder)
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
        "worker_extension_cls": f"{WorkerExtension.__module__}.{WorkerExtension.__name__}",
    }
    if device.type == "cpu":
        arguments |= {"enforce_eager": True, "kv_cache_memory_bytes": _CPU_CACHE_BYTES}
        # After part of a prompt vLLM rewinds the request's generator, which raises on a CPU.
        arguments["enable_chunked_prefill"] = False
        # The CPU kernel misreads queries that come split by head, as in LFM2 and in latent attention.
        arguments["compilation_config"] = {"custom_ops": ["all", "-rotary_embedding"]}
        if model.is_recurrent:  # Its prefix cache needs chunked prefill.
            arguments["enable_prefix_caching"] = False
    else:
        arguments["gpu_memory_utilization"] = settings.gpu_share or _UNPLANNED_GPU_SHARE
    if policy.images:
        arguments |= vision_arguments(policy.images, site.tokenizer, folder)
    elif model.has_tower:
        arguments["language_model_only"] = True
    if policy.replays_routing:
        arguments[routing.OPTION] = True
    if model.has_adapter:
        arguments |= adapter_arguments(policy)
    return arguments | settings.options


def _require_kernels(config: Any, dtype: torch.dtype) -> None:
    """vLLM would start, and fail at its first request."""
    if dtype == torch.float32 and hasattr(config, "linear_num_value_heads"):
        raise ConfigError(
            "vLLM has no float32 kernels for this model's Gated DeltaNet layers. Set hardware.precision=bfloat16, "
            "or engine=native."
        )


def _require_one_rope(config: Any, longest: int) -> None:
    """LongRoPE has two sets of frequencies. transformers chooses by a sequence's length, and vLLM by its limit."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope" or rope["short_factor"] == rope["long_factor"]:
        return
    if longest > (short := rope["original_max_position_embeddings"]):
        raise ConfigError(
            f"This model changes its rotary frequencies beyond {short} tokens. With room for {longest}, vLLM would use "
            "those for short sequences too, and so sample from another model than is trained. Keep "
            f"model.max_prompt_tokens and the longest response within {short} together, or set engine=native."
        )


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
