"""How few weights training moves, from an even sample of them, so that it costs the same at any model size."""

from typing import Any

import torch
from torch import Tensor

from components.models.policy import Policy
from components.models.quantization.packed import weight_shapes

_SAMPLE = 250_000
_TOLERANCE = 1e-5


def sample_weights(policy: Policy) -> Tensor:
    """The same places each time. Every rank has to call this."""
    share = min(1.0, _SAMPLE / sum(shape.numel() for shape in weight_shapes(policy).values()))
    counted = weight_shapes(policy.model)
    generator = torch.Generator().manual_seed(0)
    picks = []
    for name, weight in policy.serving_weights(torch.float32):
        if name in counted:
            places = torch.randint(weight.numel(), (round(weight.numel() * share),), generator=generator)
            picks.append((weight.flatten() if share == 1 else weight.flatten()[places]).float().cpu())
    return torch.cat(picks)


def update_sparsity(before: Tensor, after: Tensor) -> dict[str, Any]:
    unmoved = ((after - before).abs() <= _TOLERANCE).double().mean().item()
    return {"share": unmoved, "tolerance": _TOLERANCE, "dtype": "float32", "sampled": len(before)}
