"""Checkpoints that come quantised.

bitsandbytes' 4-bit matrices stay packed. transformers dequantises the other formats as it reads them, since their
kernels have no backward pass, need a recent GPU, or round the activations too.
"""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import torch
from safetensors import safe_open
from torch import nn
from torch.nn.functional import pad
from transformers.utils.quantization_config import FineGrainedFP8Config, Mxfp4Config

from components.errors import ConfigError
from components.models.quantization.packed import Format, PackedMatrix, is_packed_part, set_packed, weight_shapes
from components.models.stored_weights import plain_weight_files
from components.utils.bitsandbytes_import import import_bitsandbytes, require_bitsandbytes
from components.utils.notices import notice

BITSANDBYTES = "bitsandbytes"
_DEQUANTIZED: dict[str, Any] = {"fp8": FineGrainedFP8Config, "mxfp4": Mxfp4Config}
_ADVICE = "Give model.path the model that it was made from. With model.quantize=nf4, LoRA trains on that in 4 bits."


def stored_settings(config: Any) -> dict[str, Any]:
    """The `quantization_config` of a checkpoint, which is empty for a plain one."""
    holders = (config, config.get_text_config())
    settings = dict(next(filter(None, (getattr(each, "quantization_config", None) for each in holders)), {}))
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):  # Early ones name no method.
        settings["quant_method"] = BITSANDBYTES
    return settings


def loader_for(kind: Any, config: Any) -> Any:
    """What to call in place of `kind.from_pretrained`, with `output_loading_info=True`."""
    return functools.partial(_load_quantized, kind, config) if stored_settings(config) else kind.from_pretrained


def _load_quantized(kind: Any, config: Any, source: str, dtype: torch.dtype, **options: Any) -> tuple[Any, Any]:
    """Return a model that is a plain one apart from any packed matrices, and transformers' report."""
    settings = stored_settings(config)
    options |= _loading_options(method := settings.get("quant_method"), source)
    if block := settings.get("weight_block_size"):
        _require_whole_blocks(source, options.get("revision"), block)
    try:
        model, report = kind.from_pretrained(source, dtype=dtype, **options)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"transformers cannot read the {method} weights of {source}: {cause}\n{_ADVICE}") from None
    if settings.get("load_in_4bit"):
        _take_packed_matrices(model, dtype)
        model.hf_quantizer.remove_quantization_config(model)
    else:
        if settings.get("load_in_8bit"):
            model.dequantize(dtype)
        notice(f"The {method} weights of {source} are dequantised, and then take as much memory as any others.")
    for name in ("is_loaded_in_4bit", "is_loaded_in_8bit", "hf_device_map"):
        vars(model).pop(name, None)
    vars(model.config.get_text_config()).pop("quantization_config", None)
    for name, weight in model.named_parameters():
        weight.requires_grad_(not is_packed_part(name))
    if method == BITSANDBYTES:
        _require_usual_layers(model, source)
    return model, report


def _loading_options(method: str | None, source: str) -> dict[str, Any]:
    if method == BITSANDBYTES:
        require_bitsandbytes(f"The quantised model {source}")
        import_bitsandbytes()
        return {"device_map": "cpu"}
    if method not in _DEQUANTIZED:
        raise ConfigError(
            f"{source} is quantised with {method}, and Baton reads only bitsandbytes, fp8 and mxfp4. {_ADVICE}"
        )
    return {"quantization_config": _DEQUANTIZED[method](dequantize=True)}


def _require_whole_blocks(source: str, revision: str | None, block: Sequence[int]) -> None:
    """transformers takes the blocks of an FP8 matrix to be equal, and gives wrong values if the last is smaller."""
    shapes: dict[str, list[int]] = {}
    for path in plain_weight_files(source, revision):
        with safe_open(path, "pt") as file:
            shapes |= {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
    for name, shape in shapes.items():
        is_ragged = any(size > side and size % side for size, side in zip(shape[-2:], block, strict=False))
        if is_ragged and f"{name}_scale_inv" in shapes:
            raise ConfigError(
                f"transformers cannot dequantise {name} of {source}: blocks of {block} do not fill its shape, "
                f"{shape}. {_ADVICE}"
            )


def _require_usual_layers(model: Any, source: str) -> None:
    """For bitsandbytes, transformers transposes GPT-2's layers and splits Llama 4's experts. No engine reads those."""
    with torch.device("meta"):
        usual = weight_shapes(type(model)(copy.deepcopy(model.config)))
    own = weight_shapes(model)
    if unlike := [name for name, shape in usual.items() if own.get(name) != shape]:
        raise ConfigError(f"{source} stores {unlike[0]} in another layout than a plain model does. {_ADVICE}")


def _take_packed_matrices(model: Any, dtype: torch.dtype) -> None:
    """The codes stay as they are. Scales that were quantised in turn become float32."""
    bitsandbytes = import_bitsandbytes()
    for name, layer in list(model.named_modules()):
        if not isinstance(layer, bitsandbytes.nn.Linear4bit):
            continue
        state = layer.weight.quant_state
        form, scales = Format(torch.Size(state.shape), dtype, state.quant_type, state.blocksize), state.absmax
        if state.nested:
            scales = bitsandbytes.functional.dequantize_blockwise(scales, state.state2) + state.offset
        codes = layer.weight.data.flatten().view(torch.uint8)
        codes = pad(codes, (0, form.blocks * form.block // 2 - len(codes))).view(form.blocks, -1)
        plain = nn.Linear(layer.in_features, layer.out_features, bias=False, device="meta")
        plain.bias = layer.bias
        model.set_submodule(name, plain)
        set_packed(model, f"{name}.weight", PackedMatrix(form, codes=codes, scales=scales.float()))
