"""A miniature of a model: the same class, layers and settings, with tiny widths and random float32 weights.

What holds for an architecture can be tried on it in a moment, on a CPU, before any real weight is read. Its attention
windows are short and its weights large, so that a few tokens show differences that would take thousands in the model.
Of blocks that are alike only the first is run, since a deep random network blows rounding errors up.
"""

import itertools
import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from components.models import sharding
from components.models.attention_layout import Unsupported

VOCABULARY = 128
_MOST_WEIGHTS = 150_000_000
_EXPERTS = 4
_LIMITS = {
    r".*vocab_size.*": VOCABULARY,
    r".*(intermediate_size.*|ffn_dim|ffn_hidden_size|ff_dim|n_inner|d_ff|lora_rank|hidden_size_per_layer_input)": 32,
    r"linear_(key|value)_head_dim": 16,
    r"(sliding_|attention_)?window(_size)?|attention_chunk_size|floor_scale|index_topk": 4,
    r"original_max_position_embeddings": 4,
    r"n_group|topk_group": 1,
}
"""The most that a setting keeps, by a pattern for its name."""
_EXPERT_COUNTS = r"(num|n|moe_num)_(local_|routed_)?experts(_per_tok(en)?)?|top_k_experts|moe_topk|moe_k"
"""Every token takes every expert, since a choice that rounding can tip would look like a fault."""
_TOKEN_IDS = r".*token_(id|index)"
_HEAD_COUNTS = r"(.*_)?heads|n_head|n_groups"
_WIDTHS = ("hidden_size", "n_embd", "d_model")
_DEPTHS = ("depth", "num_hidden_layers")

Settings = dict[str, Any]


def miniature(kind: Any, config: Any) -> Any:
    """Build a miniature of the model class `kind` with this config, or raise `Unsupported`."""
    cause = "it would be too large"
    # Some models cannot do without a block, such as those whose blocks return tuples.
    for settings, skips_repeats in itertools.product(_smaller_settings(config), (True, False)):
        try:
            small = type(config).from_dict(settings)
            with torch.device("meta"):
                if sum(weight.numel() for weight in kind(small).parameters()) > _MOST_WEIGHTS:
                    continue
            model = _with_random_weights(kind(small).float().eval(), skips_repeats=skips_repeats)
        except Exception as error:  # A config may tie its sizes together in any way.
            cause = first_line(error)
        else:
            return model
    raise Unsupported(f"no miniature of it can be built to try this on: {cause}")


def in_whole_model(model: Any, names: Collection[str]) -> dict[str, str]:
    """Map the name of each module of the whole model to the one among these that stands for it in the miniature."""
    found = {name: name for name in names}
    for skipped, twin in model.skipped_blocks.items():
        found |= {skipped + name.removeprefix(twin): name for name in names if name.startswith(f"{twin}.")}
    return found


@contextmanager
def undisturbed() -> Iterator[None]:
    """Work on a miniature without gradients or warnings, and leave the random state as it was."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    try:
        with torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.no_grad():
            torch.default_generator.manual_seed(0)
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def first_line(error: Exception) -> str:
    message = str(error).strip().partition("\n")[0][:200]
    return message if isinstance(error, Unsupported) else f"{type(error).__name__}: {message}"


def _smaller_settings(config: Any) -> Iterator[Settings]:
    """Yield settings for ever larger miniatures. Some architectures derive a head's width from the model's."""
    text_config = config.get_text_config()
    text = text_config.to_dict()
    divisor = math.gcd(*_head_counts(text)) or 1  # All numbers of heads are divided alike, which keeps their ratios.
    text_key = next((key for key in config.sub_configs if getattr(config, key, None) is text_config), None)
    width_key = next((key for key in _WIDTHS if key in text), _WIDTHS[0])
    heads, width = text.get("num_attention_heads"), text.get(width_key)
    widths = [(divisor, 16 * heads // divisor)] if text.get("head_dim") and isinstance(heads, int) else []
    widths += [(divisor, width // divisor)] if width and width % divisor == 0 else []
    for own_divisor, own_width in [*widths, (1, width)]:
        small = _shrunk(text, own_divisor) | ({width_key: own_width} if own_width else {})
        if text_key:
            whole = _shrunk(config.to_dict(), 1)
            towers = {key: _one_layer(whole[key]) for key in config.sub_configs if isinstance(whole.get(key), dict)}
            small = whole | towers | {text_key: small}
        yield small


def _shrunk(settings: Settings, divisor: int) -> Settings:
    kept = {key: value for key, value in settings.items() if key != "quantization_config"}
    return {key: _shrunk_value(str(key), value, divisor) for key, value in kept.items()}


def _shrunk_value(key: str, value: Any, divisor: int) -> Any:
    if isinstance(value, dict):
        return _shrunk(value, divisor)
    if isinstance(value, list):
        return [_shrunk_value(key, each, divisor) for each in value]
    if type(value) is not int or value <= 1:
        return value
    if re.fullmatch(_TOKEN_IDS, key):
        return VOCABULARY - 1
    if re.fullmatch(_HEAD_COUNTS, key):
        return value // divisor
    if re.fullmatch(_EXPERT_COUNTS, key):
        return _EXPERTS
    return min([value, *(most for pattern, most in _LIMITS.items() if re.fullmatch(pattern, key))])


def _one_layer(tower: Settings) -> Settings:
    """A vision or audio tower is built but never run. Qwen3-VL's has a large connector for each layer that it lists."""
    listed: Settings = {key: [] for key in tower if key.endswith("_indexes")}
    return tower | listed | {key: 1 for key in _DEPTHS if key in tower}


def _head_counts(settings: Settings) -> Iterator[int]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _head_counts(value)
        elif re.fullmatch(_HEAD_COUNTS, str(key)):
            yield from (each for each in (value if isinstance(value, list) else [value]) if type(each) is int)


def _with_random_weights(model: Any, *, skips_repeats: bool) -> Any:
    model.skipped_blocks = _skip_repeated_blocks(model) if skips_repeats else {}
    for weight in model.parameters():
        if weight.ndim >= 2:
            weight.normal_(std=weight.shape[-1] ** -0.5)
        else:
            weight.add_(0.2 * torch.randn_like(weight))
    if model(input_ids=torch.arange(8, 16)[None], use_cache=False).logits.shape[:2] != (1, 8):
        raise Unsupported("it does not give logits for each token")
    return model


def _skip_repeated_blocks(model: Any) -> dict[str, str]:
    """Empty each block that is like an earlier one. Return the earlier one's name by its own."""
    names = {module: name for name, module in model.named_modules()}
    first_of_kind: dict[str, nn.Module] = {}
    skipped = {}
    for block in sharding.blocks(model):
        if (twin := first_of_kind.setdefault(_description(block), block)) is not block:
            skipped[names[block]] = names[twin]
            block._modules.clear()
            block.forward = _unchanged
    return skipped


def _description(block: nn.Module) -> str:
    """All that tells a block from another, but its weights' values and its number."""
    settings = [
        (name, type(module), key, value)
        for name, module in block.named_modules()
        for key, value in vars(module).items()
        if isinstance(value, int | float | str | None) and not re.fullmatch(r"layer_(idx|id|index|number)", key)
    ]
    return repr((settings, [weight.shape for weight in block.parameters()]))


def _unchanged(hidden_states: Tensor, *others: Any, **named: Any) -> Tensor:
    return hidden_states
