"""Which of the native engine's savings hold for an architecture, tried on its miniature."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from components.engines.native.fast_decoder import FastDecoder
from components.engines.native.plain_decoder import PlainDecoder
from components.engines.native.projections import Projections
from components.engines.native.served_model import ServedModel
from components.kernels.library import kernels_for
from components.models.capabilities import SEQUENCES, Capabilities, plain_logprobs, why_not_equal
from components.models.fast.miniature import undisturbed
from components.utils.fast_path import FastPath

_SAVINGS = ("paged_cache", "shared_prompts", "mixed_lengths", "fused_projections")
_STEPS = 2


@functools.cache
def refused_in_decoding(found: Capabilities, cpu_kernels: bool = False) -> Mapping[str, str]:
    """Return why a saving of the native engine does not hold, by the name of its switch."""
    if found.miniature is None:
        return dict.fromkeys(_SAVINGS, found.refused["packing"])
    with undisturbed():
        by_sequence = [plain_logprobs(found.miniature, each)[-_STEPS - 1 :] for each in SEQUENCES]
        expected = torch.stack([*by_sequence, by_sequence[0]], dim=1)

        def why_not(*savings: str) -> str | None:
            switches = found.allowed(FastPath(cpu_kernels=cpu_kernels)).without(*{*_SAVINGS} - {*savings})
            return why_not_equal(lambda: _decoded(found, switches), expected)

        mixers = found.structure.mixers
        paged = found.refused.get("packing") or (f"{mixers[0]} keeps a state of its own" if mixers else None)
        reasons = {"paged_cache": paged or _why_not_uniform(found)}
        if not reasons["paged_cache"]:
            if not why_not(*_SAVINGS):
                return {}
            reasons["paged_cache"] = why_not("paged_cache", "shared_prompts")
        others = _SAVINGS[1:] if reasons["paged_cache"] else ["fused_projections"]
        if why_not(*others):
            reasons |= {saving: why_not(saving) for saving in others}
    return {saving: reason for saving, reason in reasons.items() if reason}


def _why_not_uniform(found: Capabilities) -> str | None:
    return "its layers' keys differ in shape" if len({shape[1:] for shape in found.attention_shapes}) > 1 else None


def _decoded(found: Capabilities, savings: FastPath) -> Tensor:
    """(steps + 1, sequences, vocabulary): the log-probabilities at the sequences' ends, with the first one twice."""
    model: Any = copy.deepcopy(found.miniature).requires_grad_(False)
    if savings.fused_projections:
        weights = copy.deepcopy(model.state_dict())
        with Projections(model, kernels_for(model.device, savings)).writable():
            model.load_state_dict(weights)
    served = ServedModel(model, savings, found)
    served.key_shape = served.key_shape[0] // found.head_factor, served.key_shape[1]
    decoder = FastDecoder(served) if savings.paged_cache else PlainDecoder(served)
    sequences = [*SEQUENCES, SEQUENCES[0]]
    logits = [decoder.start([each[:-_STEPS] for each in sequences])]
    logits += [decoder.step(range(len(sequences)), [each[step] for each in sequences]) for step in range(-_STEPS, 0)]
    return torch.stack(logits).log_softmax(dim=2)
