"""From token ids with images among them to the vectors and rotary positions that a text tower reads."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.errors import RunError
from components.models.attention_layout import Layout
from components.models.vision.image_formats import ImageFormat, image_format, text_tower, tower_weights
from components.models.vision.image_tokens import by_first_token, image_starts, number_in_image
from components.types import ImageSource

_KEPT_BYTES = 2**28

Tokens = Sequence[int]


def hidden_states(model: Any, tokens: Tensor, positions: Tensor, layout: Layout) -> Tensor:
    """The last hidden state of each of one row of tokens, given as ids or as vectors: (tokens, width)."""
    inputs = {"inputs_embeds" if tokens.is_floating_point() else "input_ids": tokens[None]}
    output = text_tower(model)(**inputs, position_ids=positions.unsqueeze(-2), use_cache=False, layout=layout)
    return output.last_hidden_state[0]


class VisionInputs:
    """Prepares one model's inputs.

    Each image goes through the vision tower alone, so its vectors do not depend on the batch.

    Where the tower is not trained, those of the latest images are kept. For a model without a tower it changes nothing.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._format = image_format(model)
        self._kept: OrderedDict[ImageSource, Tensor] = OrderedDict()
        self._kept_bytes = 0
        self.packs_images = True
        """Whether sequences with images may be packed, which needs causal attention inside an image too."""

    def forget(self) -> None:
        """Drop the cached image vectors, since the tower's weights have changed."""
        self._kept, self._kept_bytes = OrderedDict(), 0

    def padded_inputs(
        self, tokens: Tensor, images: Iterable[ImageSource], mask: Tensor | None = None
    ) -> dict[str, Any]:
        """Return the arguments of the model's forward pass for (rows, length) of tokens.

        `mask` has that shape too, and is False at padding on the left. It becomes the `attention_mask`, and positions
        then count only the real tokens.
        """
        inputs: dict[str, Any] = {}
        if mask is not None:
            inputs = {"attention_mask": mask.long(), "position_ids": (mask.cumsum(-1) - 1).clamp(min=0)}
        if not self._format:
            return inputs | {"input_ids": tokens}
        known = by_first_token(images)
        paddings = [0] * len(tokens) if mask is None else (mask == 0).sum(-1).tolist()
        rows = []
        for row, padding in zip(tokens.tolist(), paddings, strict=True):
            real = self._positions(row[padding:], known)
            rows.append(np.concatenate([np.zeros((*real.shape[:-1], padding), dtype=np.int64), real], axis=-1))
        embedded = self._embedded(self._format, tokens.flatten(), known).unflatten(0, tokens.shape)
        positions = torch.from_numpy(np.stack(rows, axis=-2)).to(tokens.device)
        return inputs | {"inputs_embeds": embedded, "position_ids": positions}

    def packed_inputs(self, row: Any, sequences: Sequence[Tokens], images: Iterable[ImageSource]) -> dict[str, Any]:
        """Return the arguments of the model's forward pass for one packed row.

        `row` has `tokens` and `positions`, both (tokens), and in `paths` the places of each sequence's last tokens.
        """
        if not self._format:
            return self.step_inputs(row.tokens[None], row.positions[None])
        known, positions = by_first_token(images), row.positions
        if self._format.has_axes:
            by_axis = np.zeros((3, len(row.tokens)), dtype=np.int64)
            for sequence, path in zip(sequences, row.paths, strict=True):
                by_axis[:, path] = self._positions(sequence, known)[:, -len(path) :]
            positions = torch.from_numpy(by_axis).to(row.tokens.device)
        embedded = self._embedded(self._format, row.tokens, known)
        return {"inputs_embeds": embedded[None], "position_ids": positions.unsqueeze(-2)}

    def step_inputs(self, tokens: Tensor, positions: Tensor) -> dict[str, Any]:
        """Return the arguments for text tokens at their rotary positions, both (rows, length).

        It never waits for the device, so it may run inside a CUDA graph.
        """
        return {"input_ids": tokens, "position_ids": positions}

    def packed_states(
        self, row: Any, layout: Layout, sequences: Sequence[Tokens], images: Iterable[ImageSource]
    ) -> Tensor:
        """Return a packed row's last hidden states, (tokens, width).

        `row` has `tokens`, `positions` and each sequence's `paths`.
        """
        if not self._format:
            return hidden_states(self._model, row.tokens, row.positions, layout)
        known, positions = by_first_token(images), row.positions
        if self._format.has_axes:
            by_axis = np.zeros((3, len(row.tokens)), dtype=np.int64)
            for sequence, path in zip(sequences, row.paths, strict=True):
                by_axis[:, path] = self._positions(sequence, known)[:, -len(path) :]
            positions = torch.from_numpy(by_axis).to(row.tokens.device)
        return hidden_states(self._model, self._embedded(self._format, row.tokens, known), positions, layout)

    def next_positions(self, prompts: Sequence[Tokens], images: Iterable[ImageSource]) -> list[int]:
        """The rotary position of the token after each prompt."""
        if not (self._format and self._format.has_axes):
            return [len(prompt) for prompt in prompts]
        known = by_first_token(images)
        return [int(self._positions(prompt, known).max()) + 1 for prompt in prompts]

    def _positions(self, tokens: Tokens, known: dict[int, ImageSource]) -> np.ndarray:
        """Return rotary positions, shaped (tokens) or, by time, row and column, (3, tokens).

        Text goes on after the larger of an image's rows and columns.
        """
        if not (self._format and self._format.has_axes):
            return np.arange(len(tokens))
        positions = np.tile(np.arange(len(tokens)), (3, 1))
        for start in image_starts(tokens):
            rows, columns = self._format.grid(known[tokens[start]])
            end = start + rows * columns
            positions[:, start:end] = positions[0, start] + np.indices((1, rows, columns)).reshape(3, -1)
            positions[:, end:] -= rows * columns - max(rows, columns)
        return positions

    def _embedded(self, vision_format: ImageFormat, tokens: Tensor, known: dict[int, ImageSource]) -> Tensor:
        embedded: Tensor = self._model.get_input_embeddings()(tokens.clamp(min=0))
        trained = [weight for weight in tower_weights(self._model) if weight.requires_grad]
        places = (tokens < 0).nonzero()[:, 0]
        if not len(places):  # Sharded ranks have to agree on which weights have a gradient.
            return embedded + 0 * sum(weight.flatten()[0] for weight in trained)
        own = tokens[places].tolist()
        firsts = [token - number_in_image(token) for token in own]
        vectors = {
            first: self._vectors(vision_format, known[first], keep=not trained) for first in dict.fromkeys(firsts)
        }
        starts = dict(zip(vectors, np.cumsum([0, *map(len, vectors.values())]).tolist(), strict=False))
        rows = places.new_tensor([starts[first] + token - first for token, first in zip(own, firsts, strict=True)])
        return embedded.index_copy(0, places, torch.cat(list(vectors.values())).to(embedded).index_select(0, rows))

    def _vectors(self, vision_format: ImageFormat, image: ImageSource, *, keep: bool) -> Tensor:
        if image in self._kept:
            self._kept.move_to_end(image)
            return self._kept[image]
        device = self._model.get_input_embeddings().weight.device
        pixels = {name: values.to(device) for name, values in vision_format.pixels(image).items()}
        found = self._model.get_image_features(**pixels, return_dict=True).pooler_output
        vectors = torch.cat([part.flatten(0, -2) for part in found])
        if len(vectors) != (places := vision_format.text(image).count(vision_format.placeholder)):
            raise RunError(
                f"The vision tower made {len(vectors)} vectors of an image that has {places} places in its prompt. "
                "Take the settings that change an image's size out of model.vision.processor."
            )
        if keep:
            self._kept[image], self._kept_bytes = vectors, self._kept_bytes + vectors.nbytes
            while self._kept_bytes > _KEPT_BYTES:
                self._kept_bytes -= self._kept.popitem(last=False)[1].nbytes
        return vectors
