"""`model.quantize=nf4`: the hidden matrices as 4-bit NormalFloat (QLoRA: Dettmers et al., 2023, arXiv:2305.14314)."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers.utils import cached_file

from components.models import deferred
from components.models.hidden_matrices import expert_matrices, hidden_matrices
from components.models.quantization.packed import Format, PackedMatrix, packed_matrices, packed_matrix, set_packed
from components.utils.bitsandbytes_import import import_bitsandbytes

NF4, BLOCK = "nf4", 64
BYTES_PER_WEIGHT = 1 / 2 + 4 / BLOCK

_BLOCKS_AT_ONCE = 2**18
_NOTE = "base_quantization.txt"


def pack(model: Any) -> None:
    """Replace the frozen hidden matrices by packed ones. Those that have not been read yet are packed as they are."""
    unread = deferred.readers(model)
    for name in _to_round(model):
        weight = model.get_parameter(name)
        if weight in unread:
            deferred.defer(model, name, _rounding_reader(unread[weight], _format(weight)))  # DoRA reads it.
            set_packed(model, name, _packed_when_read(unread[weight], _format(weight)))
        else:
            set_packed(model, name, PackedMatrix(_format(weight), **_quantized(weight)))


def round_weights(model: Any) -> None:
    """Give the hidden matrices the values that `pack` would, but leave them plain weights."""
    unread = deferred.readers(model)
    for name in _to_round(model):
        weight = model.get_parameter(name)
        if weight in unread:
            deferred.defer(model, name, _rounding_reader(unread[weight], _format(weight)))
        else:
            weight.data = _format(weight).dequantized(**_quantized(weight))


def write_note(model: Any, folder: Path) -> None:
    """If `pack` has rounded this model, record that beside its adapter, which is right only on the rounded weights."""
    if any(matrix.form.is_rounded_here for matrix in packed_matrices(model).values()):
        (folder / _NOTE).write_text(f"{NF4}\n")


def copy_note(adapter: Path, merged: Path) -> None:
    shutil.copy(adapter / _NOTE, merged)


def has_note(source: str, revision: str | None = None) -> bool:
    return cached_file(source, _NOTE, revision=revision, _raise_exceptions_for_missing_entries=False) is not None


def _to_round(model: Any) -> Iterator[str]:
    """Not the factors of an adapter, a module to save, or what came packed."""
    experts = expert_matrices(model)
    for matrix in hidden_matrices(model):
        owner, _, own_name = matrix.rpartition(".") if matrix in experts else (matrix, "", "weight")
        is_trained = any(part in matrix for part in (".lora_", ".original_module", ".modules_to_save."))
        if not is_trained and packed_matrix(model.get_submodule(owner), own_name) is None:
            yield f"{owner}.{own_name}"


def _format(weight: Tensor) -> Format:
    return Format(weight.shape, weight.dtype, NF4, BLOCK, is_rounded_here=True)


def _packed_when_read(read: deferred.Reader, form: Format) -> PackedMatrix:
    codes = torch.empty(form.blocks, BLOCK // 2, dtype=torch.uint8, device="meta")
    matrix = PackedMatrix(form, codes=codes, scales=torch.empty(form.blocks, dtype=torch.float32, device="meta"))
    deferred.defer(matrix, "codes", lambda blocks: _quantized(_values(read, form, blocks))["codes"])
    deferred.defer(matrix, "scales", lambda blocks: _in_blocks(_values(read, form, blocks)).abs().amax(dim=1))
    return matrix


def _rounding_reader(read: deferred.Reader, form: Format) -> deferred.Reader:
    def rounded(rows: slice) -> Tensor:
        own, width = range(form.shape[0])[rows], form.shape[1:].numel()
        values = _values(read, form, slice(own.start * width // BLOCK, -(-own.stop * width // BLOCK)))
        values = _format(values).dequantized(**_quantized(values))
        return values[own.start * width % BLOCK :][: len(own) * width].view(-1, *form.shape[1:])

    return rounded


def _values(read: deferred.Reader, form: Format, blocks: slice) -> Tensor:
    """The values in these blocks of a matrix, flat. A block may begin in the middle of a row."""
    own, width = range(form.blocks)[blocks], form.shape[1:].numel()
    start, stop = own.start * BLOCK, min(own.stop * BLOCK, form.shape.numel())
    return read(slice(start // width, -(-stop // width))).flatten()[start % width :][: stop - start]


def _in_blocks(weight: Tensor) -> Tensor:
    """(blocks, `BLOCK`), in bfloat16 on the CPU, so a model is rounded alike in any precision and on any device."""
    values = weight.detach().to("cpu", torch.bfloat16).flatten()
    return pad(values, (0, -len(values) % BLOCK)).view(-1, BLOCK)


def _quantized(weight: Tensor) -> dict[str, Tensor]:
    blocks, quantize = _in_blocks(weight), import_bitsandbytes().functional.quantize_4bit
    parts = [quantize(part, blocksize=BLOCK, quant_type=NF4) for part in blocks.split(_BLOCKS_AT_ONCE)]
    return {
        "codes": torch.cat([codes.view(-1, BLOCK // 2) for codes, _ in parts]),
        "scales": torch.cat([state.absmax for _, state in parts]),
    }
