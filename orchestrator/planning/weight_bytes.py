"""How adapters, 4-bit weights and the choice of optimiser change the bytes that a model takes."""

import math
from collections.abc import Iterator

from components.models.quantization.nf4 import BYTES_PER_WEIGHT
from components.models.shape import Shape
from components.models.spec import ModelSpec
from components.optimizers.spec import AdamW


def adapter_weights(shape: Shape, model: ModelSpec) -> int:
    """The number of weights in the LoRA adapter, with its modules to save."""
    endings = tuple(f".{name}" for name in model.lora.modules_to_save)
    saved = (size for names, size in shape.module_weights if any(f".{name}".endswith(endings) for name in names))
    return sum(map(math.prod, _factors(shape, model))) + sum(saved)


def packed_weights(shape: Shape, model: ModelSpec) -> int:
    """The number of weights that are kept in 4 bits."""
    return sum(_packed(shape, model))


def largest_packed(shape: Shape, model: ModelSpec) -> int:
    return max(_packed(shape, model), default=0)


def packed_bytes(shape: Shape, model: ModelSpec) -> int:
    return int(BYTES_PER_WEIGHT * packed_weights(shape, model))


def optimiser_bytes(shape: Shape, model: ModelSpec, method: AdamW, trained: int) -> int:
    """The optimiser's state for so many `trained` weights."""
    matrices = _factors(shape, model) if model.lora.rank else _hidden_matrices(shape)
    taken = sum(math.prod(each) for each in matrices if method.takes(each))
    return int(method.state_bytes() * taken + AdamW().state_bytes() * (trained - taken))


def _packed(shape: Shape, model: ModelSpec) -> list[int]:
    """The size of each packed matrix. A checkpoint of bitsandbytes has only its linear layers in 4 bits."""
    if not model.lora.rank or not (model.quantize or shape.comes_in_4_bits):
        return []
    return [math.prod(each) for each in _hidden_matrices(shape) if model.quantize or len(each) == 2]


def _hidden_matrices(shape: Shape) -> Iterator[tuple[int, ...]]:
    yield from ((outputs, inputs) for _, inputs, outputs in shape.linear_layers)
    yield from (sizes for _, sizes in shape.expert_matrices)


def _factors(shape: Shape, model: ModelSpec) -> Iterator[tuple[int, ...]]:
    rank = model.lora.rank
    for inputs, outputs in shape.adapted_layers(model.lora):
        yield from ((rank, inputs), (outputs, rank))
    for experts, *widths in shape.adapted_experts(model.lora):
        yield from ((experts, rank, width) for width in widths)
