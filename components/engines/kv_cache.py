"""Keys and values in two parts: each prompt's once, and each lane's own after it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 8
"""A GPU's fast matrix kernels want lengths that are multiples of this."""


class KvCache:
    """For each layer, two tensors of (key or value, prompt or lane, head, position, width).

    They grow with what is in use. Unused places hold finite numbers, so masking their scores is enough.
    """

    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config()
        self.heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        # A CPU multiplies such small matrices much faster in float32.
        dtype = model.dtype if model.device.type == "cuda" else torch.float32
        empty = torch.zeros(2, 0, self.heads, 0, width, dtype=dtype, device=model.device)
        self.prompts, self.own = ([empty] * config.num_hidden_layers for _ in range(2))
        self.memory = object()
        """Another object whenever the tensors have moved."""

    def keep_prompts(self, kept: np.ndarray, count: int, longest: int) -> None:
        """Hold `count` prompts, of which the first are these earlier ones."""
        rows = torch.from_numpy(kept).to(self.prompts[0].device)
        for layer, states in enumerate(self.prompts):
            self.prompts[layer] = _resized(states[:, rows], count, longest)
        self.memory = object()

    def store_prompts(self, layer: int, first: int, states: Tensor, paths: Sequence[Tensor]) -> None:
        """Fill the prompts from number `first` on from `states`, (2, heads, tokens, width)."""
        for number, path in enumerate(paths, start=first):
            self.prompts[layer][:, number, :, : len(path)] = states[:, :, path]

    def of_lane(self, prompt: int, prompt_length: int, lane: int, own_length: int) -> Tensor:
        """(layer, key or value, head, position, width)."""
        parts = [torch.stack([states[:, prompt, :, :prompt_length] for states in self.prompts])]
        parts += [torch.stack([states[:, lane, :, :own_length] for states in self.own])] if own_length else []
        return torch.cat(parts, dim=3)

    def make_room(self, lanes: int, length: int) -> None:
        _, held_lanes, _, held_length, _ = self.own[0].shape
        if lanes > held_lanes or length > held_length:
            new_lanes = held_lanes if lanes <= held_lanes else max(lanes, held_lanes * 3 // 2)
            new_length = held_length if length <= held_length else max(length * 3 // 2, 64)
            for layer, states in enumerate(self.own):
                self.own[layer] = _resized(states, new_lanes, new_length)
            self.memory = object()

    def copy_lanes(self, sources: np.ndarray, targets: np.ndarray, length: int) -> None:
        source, target = (torch.from_numpy(lanes).to(self.own[0].device) for lanes in (sources, targets))
        for states in self.own:
            filled = states[:, :, :, :length]
            filled[:, target] = filled[:, source]


def _resized(states: Tensor, rows: int, length: int) -> Tensor:
    length += -length % _ALIGNMENT
    resized = states.new_zeros(2, rows, states.shape[2], length, states.shape[4])
    resized[:, : states.shape[1], :, : states.shape[3]] = states[:, :, :, :length]
    return resized
