"""Token types tell a model which tokens are an image's. Gemma then lets those attend to each other in both ways."""

import inspect
from typing import Any

import torch

from components.models.vision.towers import has_towers

SUFFIX = "type_ids"


def token_type_arguments(model: Any) -> list[str]:
    """Return the names under which the model's forward pass takes token types."""
    return [name for name in inspect.signature(type(model).forward).parameters if name.endswith(SUFFIX)]


def attends_causally_in_images(miniature: Any) -> bool:
    """Whether the logits stay as they are when some tokens are called an image's. The vision tower does not run."""
    if not has_towers(miniature.config) or not (names := token_type_arguments(miniature)):
        return True
    positions, types = torch.arange(6)[None], torch.tensor([[0, 1, 1, 1, 0, 0]])
    inputs = {"input_ids": 8 + positions, "position_ids": positions, "use_cache": False}
    try:
        as_image = miniature(**inputs, **dict.fromkeys(names, types)).logits
    except Exception:  # It wants more with its types, in any way. Padded batches are right for every model.
        return False
    return torch.allclose(as_image, miniature(**inputs).logits, atol=1e-5)
