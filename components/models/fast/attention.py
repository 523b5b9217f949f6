"""The hook through which a packed pass replaces a model's attention, and the attention of one block of queries."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface

from components.models.attention_layout import AttentionOptions, Unsupported
from components.models.current_pass import ATTENTION_NAME, current
from components.models.vision.towers import text_tower

_SCORES_AT_ONCE = 2**26


def attention_configs(model: Any) -> list[Any]:
    """Return the configs through which the model's text layers choose their attention function."""
    AttentionInterface.register(ATTENTION_NAME, _attention)
    configs = (getattr(module, "config", None) for module in text_tower(model).modules())
    return list({id(config): config for config in configs if hasattr(config, "_attn_implementation")}.values())


def masked_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, options: AttentionOptions) -> Tensor:
    """All are (batch, heads, tokens, width), as is the result. `mask` (…, queries, keys) is added to the scores."""
    if options.softcap is None and options.sinks is None:
        if query.is_cuda:  # The one CUDA kernel that takes a mask wants as many key heads as query heads.
            key, value = (each.repeat_interleave(query.shape[1] // each.shape[1], dim=1) for each in (key, value))
        return scaled_dot_product_attention(query, key, value, mask, scale=options.scale, enable_gqa=True)
    # No fused kernel takes these, so the scores are written out: a few queries at a time, and none are kept.
    at_once = max(1, _SCORES_AT_ONCE // (query.shape[0] * query.shape[1] * key.shape[2]))
    chunks = zip(query.split(at_once, dim=2), mask.split(at_once, dim=-2), strict=True)
    parts = [checkpoint(_with_scores, own, key, value, rows, options, use_reentrant=False) for own, rows in chunks]
    return torch.cat(parts, dim=2)


def _with_scores(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, options: AttentionOptions) -> Tensor:
    batch, heads, queries, _ = query.shape
    by_key_head = query.reshape(batch, key.shape[1], -1, query.shape[3]) @ key.mT
    scores = by_key_head.view(batch, heads, queries, -1).float() * options.scale
    if options.softcap is not None:
        scores = options.softcap * (scores / options.softcap).tanh()
    scores = scores + mask
    if options.sinks is not None:
        scores = torch.cat([scores, options.sinks.float()[:, None, None].expand(batch, heads, queries, 1)], dim=3)
    weights = scores.softmax(dim=3)[..., : key.shape[2]].to(value.dtype)
    return (weights.reshape(by_key_head.shape) @ value).view(batch, heads, queries, -1)


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    layout, layer = current().layout, getattr(module, "layer_idx", None)
    if layout is None or layer is None or attention_mask is not None or value.shape[3] > key.shape[3]:
        raise Unsupported(f"{type(module).__name__} computes attention in a way of its own")
    options = AttentionOptions(scaling or query.shape[3] ** -0.5, sliding_window, softcap, s_aux)
    width = value.shape[3]
    if width == key.shape[3]:
        return layout.attend(layer, query, key, value, options), None
    # Latent attention has narrower values than keys, which neither fused kernels nor the KV cache take.
    return layout.attend(layer, query, key, pad(value, (0, key.shape[3] - width)), options)[..., :width], None
