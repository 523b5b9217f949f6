"""Multimodal rotary positions, in which an image's vectors are numbered by row and column, as in Qwen's models."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from components.models.vision.image_formats import ImageFormat
from components.models.vision.image_tokens import image_starts
from components.types import ImageSource

_KEPT_PROMPTS = 64


class RotaryPositions:
    """Asks the model's own `get_rope_index`, once for all sequences that begin with the same images."""

    def __init__(self, model: Any, vision_format: ImageFormat) -> None:
        self._model = model
        self._format = vision_format
        self._kept: dict[bytes, np.ndarray] = {}

    @classmethod
    def of(cls, model: Any, vision_format: ImageFormat | None) -> "RotaryPositions | None":
        """Return None for a model that numbers an image's vectors like words."""
        return cls(model, vision_format) if vision_format and hasattr(model.base_model, "get_rope_index") else None

    def positions(self, tokens: Sequence[int], known: Mapping[int, ImageSource]) -> np.ndarray:
        """Return the positions of one sequence, (axes, tokens). After its last image, text counts on by one."""
        ids = np.asarray(tokens, dtype=np.int64)
        opening = ids[: np.flatnonzero(ids < 0).max(initial=-1) + 2]
        if (key := opening.tobytes()) not in self._kept:
            if len(self._kept) >= _KEPT_PROMPTS:
                self._kept.clear()
            self._kept[key] = self._from_model(opening, known)
        first = self._kept[key]
        rest = first.max() + 1 + np.arange(len(ids) - len(opening))
        return np.concatenate([first, np.tile(rest, (len(first), 1))], axis=1)

    def _from_model(self, tokens: np.ndarray, known: Mapping[int, ImageSource]) -> np.ndarray:
        layouts = [self._format.layout(known[int(tokens[start])]) for start in image_starts(tokens.tolist())]
        ids = torch.from_numpy(tokens.copy())[None]
        is_image, placeholder = ids < 0, self._format.placeholder_id
        arguments = {
            "input_ids": ids.masked_fill(ids == placeholder, 0).masked_fill(is_image, placeholder),
            "mm_token_type_ids": is_image.long(),
        }
        if layouts:
            arguments |= {name: torch.cat([each.grids[name] for each in layouts]) for name in layouts[0].grids}
        accepted = {name: value for name, value in arguments.items() if name in self._accepted}
        positions: torch.Tensor = self._model.base_model.get_rope_index(**accepted)[0]
        return positions[:, 0].long().numpy()

    @functools.cached_property
    def _accepted(self) -> set[str]:
        return set(inspect.signature(self._model.base_model.get_rope_index).parameters)
