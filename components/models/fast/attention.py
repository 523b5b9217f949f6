"""The hook through which the fast path replaces a model's attention, and nothing else in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from transformers import AttentionInterface

from components.models.attention_layout import Layout
from components.models.vision.image_formats import FORMATS, text_tower

FAST_ARCHITECTURES = ("gemma3_text", "gpt2", "llama", "mistral", "qwen2", "qwen3")
"""The architectures tested against the plain computation.

They mix tokens only in attention, and their head is linear.
"""
_FAST_TEXT_TOWERS = ("qwen2_5_vl_text",)
"""The same, of those that only exist behind a vision tower."""

_NAME = "baton"


def why_not_fast(config: Any) -> str | None:
    """Why the fast path cannot serve a model, or None if it can."""
    config = config.get_text_config() if config.model_type in FORMATS else config
    if config.model_type not in FAST_ARCHITECTURES + _FAST_TEXT_TOWERS:
        return f"it does not cover the {config.model_type} architecture"
    for setting in ("attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention"):
        if getattr(config, setting, None):
            return f"it does not cover {setting}"
    rope = str(getattr(config, "rope_parameters", ""))
    if "dynamic" in rope or "longrope" in rope:
        return "this model's rotary frequencies depend on the longest sequence in the batch"
    return None


def use_layouts(model: Any) -> None:
    AttentionInterface.register(_NAME, _attention)
    (text_tower(model) if model.config.model_type in FORMATS else model).set_attn_implementation(_NAME)


@contextmanager
def standard_attention(model: Any) -> Iterator[None]:
    """Let a model that uses layouts be called as any Hugging Face model is, with a mask and a KV cache."""
    config = (text_tower(model) if model.config.model_type in FORMATS else model).config
    if config._attn_implementation != _NAME:
        yield
        return
    config._attn_implementation = "sdpa"
    try:
        yield
    finally:
        config._attn_implementation = _NAME


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    layer: Any = module.layer_idx
    return layout.attend(layer, query, key, value, scaling, sliding_window), None
