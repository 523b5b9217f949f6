"""Which LoRA adapters vLLM serves as adapters. All others reach it merged into the weights."""

from collections.abc import Iterable
from typing import Any

import torch

from components.engines.vllm.settings import VllmSettings
from components.models.moe.experts import expert_modules
from components.models.policy import Policy
from components.models.vision.towers import tower_weights
from components.utils.notices import notice

_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""The sizes that vLLM has kernels for. A smaller adapter is padded."""
_FOLDED_LAYER = "kv_b_proj"
"""While latent attention decodes, vLLM reads this layer's weight and never calls the layer."""


def serves_adapter(settings: VllmSettings, policy: Policy, device: torch.device) -> bool:
    """Whether LoRA goes to vLLM as an adapter. If it cannot, the user is told why."""
    if not policy.adapter or settings.merge_lora:
        return False
    reason = _what_vllm_cannot_serve(policy, device)
    if reason:
        notice(
            f"vLLM gets the adapter merged into the weights, because of {reason}. So each sync sends all weights, "
            "and in bfloat16 the engine sees small updates only once they have added up."
        )
    return not reason


def adapter_arguments(policy: Policy) -> dict[str, Any]:
    """vLLM's arguments for the policy's adapter. vLLM wraps only the layers that are named."""
    return {
        "enable_lora": True,
        "max_lora_rank": min(rank for rank in _RANKS if rank >= policy.adapter.r),
        "lora_target_modules": _adapted_layers(policy),
    }


def why_incomplete(ignored_by_worker: Iterable[list[str]]) -> str | None:
    """Word the answers of the workers' `ignored_adapters`, or return None if they apply the whole adapter."""
    ignored = sorted({name for names in ignored_by_worker for name in names})
    return f"vLLM would ignore the adapter of {ignored[0]}. Set engine.merge_lora=true." if ignored else None


def _what_vllm_cannot_serve(policy: Policy, device: torch.device) -> str | None:
    from components.models.lora import why_not_plain_lora

    reasons = {
        "adapters in the vision tower": any(weight.requires_grad for weight in tower_weights(policy.model)),
        f"the adapter of {_FOLDED_LAYER} in latent attention": _FOLDED_LAYER in _adapted_layers(policy),
        # With LoRA on, vLLM computes all experts with a kernel that only a GPU has.
        "experts on a CPU": device.type == "cpu" and bool(expert_modules(policy.model)),
        "float32 on a GPU": device.type != "cpu" and policy.dtype == torch.float32,
        f"a rank above {_RANKS[-1]}": policy.adapter.r > _RANKS[-1],
        "this model's transposed layers": policy.adapter.fan_in_fan_out,
    }
    return why_not_plain_lora(policy.model) or next((reason for reason, holds in reasons.items() if holds), None)


def _adapted_layers(policy: Policy) -> list[str]:
    """The last parts of the names of the linear layers that have an adapter."""
    owners = (name.partition(".lora_A.")[0] for name in policy.trainable() if ".lora_A." in name)
    return sorted({owner.rpartition(".")[2] for owner in owners})
