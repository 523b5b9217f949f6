"""Prompts with images, in the form that vLLM's own processor would give them, so that it changes no token."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from components.engines.base import Request
from components.models.vision.image_formats import ImageFormat
from components.models.vision.image_tokens import by_first_token, image_starts
from components.types import ImageSource

_KEPT_PIXELS = 8
"""How many images' pixels are cached. A few suffice, since the requests of a group come one after another."""
_MOST_IMAGES = 64


def why_not_served(vision_format: ImageFormat) -> str | None:
    """Return why vLLM cannot be given this model's images. It wants each family's pixels in a layout of its own."""
    config = vision_format.config
    if config.model_type != "idefics3":
        return f"Baton passes vLLM only those of SmolVLM (Idefics3), and not of {config.model_type}"
    if vision_format.processor.image_processor.max_image_size["longest_edge"] != config.vision_config.image_size:
        return "vLLM takes only tiles of the size that the model's config names"
    return None


def vision_arguments(vision_format: ImageFormat, tokenizer: Any, folder: Path) -> dict[str, Any]:
    """Return vLLM's arguments for a vision-language model.

    It sizes its caches with the processor, which needs a tokenizer.
    """
    tokenizer.save_pretrained(folder)
    vision_format.save(folder)
    return {"skip_tokenizer_init": False, "mm_processor_cache_gb": 0, "limit_mm_per_prompt": {"image": _MOST_IMAGES}}


class VisionPrompts:
    def __init__(self, vision_format: ImageFormat) -> None:
        self._format = vision_format
        self._pixels: Callable[[ImageSource], Any] = functools.lru_cache(_KEPT_PIXELS)(self._as_item)

    def __call__(self, request: Request) -> dict[str, Any]:
        from vllm.multimodal.inputs import MultiModalKwargsItems, PlaceholderRange

        prompt, known = request.prompt, by_first_token(request.images)
        starts = image_starts(prompt)
        places = []
        for start, before in zip(starts, [*starts[1:], len(prompt)], strict=True):
            is_image = torch.tensor(prompt[start:before]) < 0  # Text stands between an image's tiles.
            length = int(is_image.nonzero()[-1]) + 1
            places.append(PlaceholderRange(start, length, is_image[:length]))
        images = [known[prompt[start]] for start in starts]
        return {
            "type": "multimodal",
            "prompt_token_ids": [self._format.placeholder_id if token < 0 else token for token in prompt],
            "mm_kwargs": MultiModalKwargsItems({"image": [self._pixels(image) for image in images]}),
            "mm_hashes": {"image": [image.id for image in images]},
            "mm_placeholders": {"image": places},
        }

    def _as_item(self, image: ImageSource) -> Any:
        from transformers import BatchFeature
        from vllm.multimodal.inputs import MultiModalFieldConfig, MultiModalKwargsItems

        tiles = {name: values[0] for name, values in self._format.pixels(image).items()}
        count = torch.tensor([len(tiles["pixel_values"])])
        fields = dict.fromkeys(tiles, MultiModalFieldConfig.flat_from_sizes("image", count))
        fields["num_patches"] = MultiModalFieldConfig.batched("image", keep_on_cpu=True)
        return MultiModalKwargsItems.from_hf_inputs(BatchFeature(tiles | {"num_patches": count}), fields)["image"][0]
