"""LongRoPE, whose rotary frequencies transformers chooses by the longest sequence of each batch."""

from typing import Any


def fix_long_rope(model: Any, longest: int) -> None:
    """Where sequences of `longest` tokens need the long-context frequencies, use those at every length, as vLLM does.

    Otherwise a token's probability would depend on its batch, and on how long its response later becomes.
    """
    rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope" or longest <= rope["original_max_position_embeddings"]:
        return
    rope["short_factor"] = rope["long_factor"]
    for module in model.modules():
        if hasattr(module, "original_inv_freq") and getattr(module, "rope_type", None) == "longrope":
            frequencies = type(module)(module.config).inv_freq.to(module.inv_freq.device)
            module.inv_freq, module.original_inv_freq = frequencies, frequencies.clone()
