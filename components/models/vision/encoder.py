"""Runs a model's vision tower, and lays its vectors out in the order in which a batch's tokens ask for them."""

import contextlib
import dataclasses
import functools
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from components.data.images import image_source_of
from components.models.vision.features import ImageFeatures
from components.models.vision.image_formats import TRIAL_SIZE, ImageFormat
from components.models.vision.image_tokens import number_in_image
from components.models.vision.towers import tower_names
from components.types import ImageSource

_KEPT_BYTES = 2**28


class ImageEncoder:
    """Each image goes through the vision tower alone, so its vectors do not depend on the batch.

    Where the tower is not trained, those of the latest images are kept.
    """

    def __init__(self, model: Any, vision_format: ImageFormat) -> None:
        self._model = model
        self._format = vision_format
        names = tower_names(model)
        self._towers = [module for name, module in model.named_modules() if name in names]
        self._kept: OrderedDict[ImageSource, ImageFeatures] = OrderedDict()
        self._kept_bytes = 0

    def forget(self) -> None:
        self._kept, self._kept_bytes = OrderedDict(), 0

    def trained_weights(self) -> list[Tensor]:
        return [weight for tower in self._towers for weight in tower.parameters() if weight.requires_grad]

    def output_for(self, tokens: Sequence[int], known: Mapping[int, ImageSource]) -> Any:
        """Return a tower's output with one vector for each token: an image's, or a placeholder that is a word.

        The model fills every placeholder from this output. So one that the policy sampled gets its own embedding back.
        """
        trained = self.trained_weights()
        firsts = [token - number_in_image(token) for token in tokens if token < 0]
        images = {first: self._features(known[first], keep=not trained) for first in dict.fromkeys(firsts)}
        features = list(images.values()) or [self._blank]
        tables = [torch.cat(parts) for parts in zip(*(each.tables for each in features), strict=True)]
        word_row = len(tables[0])
        if len(firsts) < len(tokens):
            word = self._model.get_input_embeddings()(self._placeholder_as_word)
            extra = [word, *(table.new_zeros(1, table.shape[1]) for table in tables[1:])]
            tables = [torch.cat(pair) for pair in zip(tables, extra, strict=True)]
        starts = dict(zip(images, np.cumsum([0, *(len(each.tables[0]) for each in features)]).tolist(), strict=False))
        numbered = zip(tokens, map(number_in_image, tokens), strict=True)
        rows = [starts[token - number] + number if token < 0 else word_row for token, number in numbered]
        index = torch.tensor(rows, dtype=torch.long, device=tables[0].device)
        tables = [table.index_select(0, index) for table in tables]
        if trained:  # Sharded ranks have to agree on which weights have a gradient, also where one has no image.
            tables[0] = tables[0] + 0 * sum(weight.flatten()[0] for weight in trained)
        return features[0].output_with(tables)

    @property
    def _device(self) -> torch.device:
        device: torch.device = self._model.get_input_embeddings().weight.device
        return device

    @functools.cached_property
    def _blank(self) -> ImageFeatures:
        """Features without a vector, in the form of the tower's output."""
        features = self._encoded(image_source_of(Image.new("RGB", TRIAL_SIZE, "red")))
        return dataclasses.replace(features, tables=[table[:0].detach().clone() for table in features.tables])

    @functools.cached_property
    def _placeholder_as_word(self) -> Tensor:
        """The id, shaped (1), that the model embeds for a placeholder in text. Gemma 4 takes its padding token's."""
        seen: list[Tensor] = []

        def stop(module: Any, arguments: tuple[Tensor, ...]) -> None:
            seen.append(arguments[0][0])
            raise _Seen

        hook = self._model.get_input_embeddings().register_forward_pre_hook(stop, prepend=True)
        with hook, contextlib.suppress(_Seen):
            self._model.base_model(input_ids=torch.tensor([[self._format.placeholder_id]], device=self._device))
        return seen[0]

    def _features(self, image: ImageSource, *, keep: bool) -> ImageFeatures:
        if image in self._kept:
            self._kept.move_to_end(image)
            return self._kept[image]
        features = self._encoded(image)
        if keep:
            self._kept[image], self._kept_bytes = features, self._kept_bytes + features.nbytes
            while self._kept_bytes > _KEPT_BYTES:
                self._kept_bytes -= self._kept.popitem(last=False)[1].nbytes
        return features

    def _encoded(self, image: ImageSource) -> ImageFeatures:
        dtype = self._model.get_input_embeddings().weight.dtype
        pixels = {
            name: values.to(self._device, dtype if values.is_floating_point() else None)
            for name, values in self._format.pixels(image).items()
        }
        owner = self._model if hasattr(self._model, "get_image_features") else self._model.base_model
        output = owner.get_image_features(**pixels, return_dict=True)
        return ImageFeatures.of(output, self._format.layout(image).vectors)


class _Seen(Exception):
    """Ends a forward pass that has shown what it was run for."""
