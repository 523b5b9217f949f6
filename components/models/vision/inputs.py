"""From token ids with images among them to the arguments of a model's own forward pass."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.models.vision.encoder import ImageEncoder
from components.models.vision.image_formats import TRIAL_SIZE, image_format
from components.models.vision.image_tokens import by_first_token
from components.models.vision.positions import RotaryPositions
from components.models.vision.token_types import token_type_arguments
from components.types import ImageSource

Tokens = Sequence[int]


class VisionInputs:
    """Prepares one model's inputs. Text alone goes in as it is.

    The model gets placeholder tokens and its tower's output for them, so all that it does with an image holds.
    """

    def __init__(self, model: Any, *, packs_images: bool) -> None:
        self.packs_images = packs_images
        """Whether sequences with images may be packed, which needs causal attention inside an image too."""
        self._model = model
        self._format = image_format(model)
        self._encoder = ImageEncoder(model, self._format) if self._format else None
        self._rotary = RotaryPositions.of(model, self._format)

    def forget(self) -> None:
        """Drop the cached image vectors, since the tower's weights have changed."""
        if self._encoder:
            self._encoder.forget()

    def padded_inputs(
        self, tokens: Tensor, images: Iterable[ImageSource], mask: Tensor | None = None
    ) -> dict[str, Any]:
        """Return the arguments of the model's forward pass for (rows, length) of tokens.

        `mask` has that shape too, and is False at padding on the left. It becomes the `attention_mask`, and positions
        then count only the real tokens.
        """
        known = by_first_token(images)
        inputs = self._token_inputs(tokens, known)
        if mask is not None:
            inputs |= {"attention_mask": mask.long(), "position_ids": (mask.cumsum(-1) - 1).clamp(min=0)}
        elif self._rotary:  # Left to itself, such a model adds an offset that it has kept from an earlier call.
            inputs["position_ids"] = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
        if self._rotary and known:
            paddings = [0] * len(tokens) if mask is None else (mask == 0).sum(-1).tolist()
            rows = [
                np.pad(self._rotary.positions(row[padding:], known), ((0, 0), (padding, 0)))
                for row, padding in zip(tokens.tolist(), paddings, strict=True)
            ]
            inputs["position_ids"] = torch.from_numpy(np.stack(rows, axis=1)).to(tokens.device)
        return inputs

    def packed_inputs(self, row: Any, sequences: Sequence[Tokens], images: Iterable[ImageSource]) -> dict[str, Any]:
        """Return the arguments of the model's forward pass for one packed row.

        `row` has `tokens` and `positions`, both (tokens), and in `paths` the places of each sequence's last tokens.
        """
        known, positions = by_first_token(images), row.positions
        if self._rotary and known:
            by_sequence = [self._rotary.positions(sequence, known) for sequence in sequences]
            by_axis = np.zeros((len(by_sequence[0]), len(row.tokens)), dtype=np.int64)
            for own, path in zip(by_sequence, row.paths, strict=True):
                by_axis[:, path] = own[:, -len(path) :]
            positions = torch.from_numpy(by_axis).to(row.tokens.device)
        return self._token_inputs(row.tokens[None], known) | {"position_ids": positions.unsqueeze(-2)}

    def step_inputs(self, tokens: Tensor, positions: Tensor) -> dict[str, Any]:
        """Return the arguments for text tokens at their rotary positions, both (rows, length).

        It never waits for the device, so it may run inside a CUDA graph.
        """
        return {"input_ids": tokens, "position_ids": positions}

    def next_positions(self, prompts: Sequence[Tokens], images: Iterable[ImageSource]) -> list[int]:
        """Return the rotary position of the token after each prompt."""
        known = by_first_token(images)
        if not (self._rotary and known):
            return [len(prompt) for prompt in prompts]
        return [int(self._rotary.positions(prompt, known).max()) + 1 for prompt in prompts]

    def _token_inputs(self, tokens: Tensor, known: Mapping[int, ImageSource]) -> dict[str, Any]:
        if not (self._format and self._encoder):
            return {"input_ids": tokens}
        is_image = tokens < 0
        if not ((known and is_image.any()) or self._encoder.trained_weights()):
            return {"input_ids": tokens}
        ids = tokens.masked_fill(is_image, self._format.placeholder_id)
        output = self._encoder.output_for(tokens[ids == self._format.placeholder_id].tolist(), known)
        types = dict.fromkeys(self._token_types, is_image.long())
        return {"input_ids": ids, "mm_encoder_outputs": {"image": output}, **types}

    @functools.cached_property
    def _token_types(self) -> list[str]:
        """The arguments that tell the model which tokens are an image's."""
        given = self._format.layout_at(TRIAL_SIZE).token_types if self._format else {}
        return [name for name in token_type_arguments(self._model) if name in given]
