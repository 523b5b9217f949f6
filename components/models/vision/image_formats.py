"""What differs between families of vision-language models: pixels, the text around an image, and the tower's names."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from components.data.images import decoded, size_of
from components.errors import ConfigError
from components.types import ImageSource

PROCESSOR_FILE = "preprocessor_config.json"


class ImageFormat(ABC):
    name: ClassVar[str]
    processor_class: ClassVar[str]
    """The name of the processor in transformers.

    Those on Pillow need no torchvision, and give the same pixels everywhere.
    """
    tower: ClassVar[tuple[str, ...]]
    """The modules from pixels to the text tower's input."""
    text_tower: ClassVar[str]
    placeholder: ClassVar[str]
    without_template: ClassVar[str]
    """What a chat template would write for an image."""
    has_axes: ClassVar[bool] = False
    """Whether an image's vectors have rotary positions by row and column."""

    def __init__(self, config: Any, processor: Any) -> None:
        self.processor = processor
        self.placeholder_id: int = config.image_token_id

    @abstractmethod
    def text(self, image: ImageSource) -> str:
        """Return the text that replaces the template's one placeholder.

        It has a placeholder for each of the image's vectors.
        """

    @abstractmethod
    def pixels(self, image: ImageSource) -> dict[str, Any]:
        """The arguments of the model's `get_image_features`."""

    def grid(self, image: ImageSource) -> tuple[int, int]:
        """The rows and columns of its vectors, in a family that `has_axes`."""
        return 1, self.text(image).count(self.placeholder)

    @abstractmethod
    def settings(self) -> tuple[str, dict[str, Any]]:
        """Return settings that are equal for two models if they turn an image into the same tokens."""

    def why_not_vllm(self) -> str | None:
        return f"Baton does not pass {self.name}'s images to vLLM"

    def save(self, folder: Path) -> None:
        self.processor.save_pretrained(folder)


class Idefics3(ImageFormat):
    """A square tile for the whole image and, with splitting, a grid of tiles before it."""

    name = "SmolVLM (Idefics3)"
    processor_class = "Idefics3ImageProcessorPil"
    tower = ("model.vision_model", "model.connector")
    text_tower = "model.text_model"
    placeholder = without_template = "<image>"
    edge, whole = "<fake_token_around_image>", "<global-img>"

    def __init__(self, config: Any, processor: Any) -> None:
        super().__init__(config, processor)
        tile = processor.max_image_size["longest_edge"]
        per_vector = config.vision_config.patch_size * config.scale_factor
        if tile % per_vector or (processor.do_image_splitting and processor.size["longest_edge"] % tile):
            raise ConfigError(
                f"In model.vision.processor, make max_image_size.longest_edge ({tile}) a multiple of {per_vector} "
                "and, with image splitting, size.longest_edge a multiple of that."
            )
        self._has_own_tiles = tile == config.vision_config.image_size
        self._per_tile = (tile // per_vector) ** 2

    def text(self, image: ImageSource) -> str:
        vectors, rows, columns = self.placeholder * self._per_tile, 0, 0
        if self.processor.do_image_splitting:
            _, rows, columns = self.processor.get_number_of_image_patches(*size_of(image)[::-1], {})
        lines = [
            "".join(f"{self.edge}<row_{row + 1}_col_{column + 1}>{vectors}" for column in range(columns))
            for row in range(rows)
        ]
        tiles = "\n".join(lines) + "\n\n" if lines else ""
        return f"{tiles}{self.edge}{self.whole}{vectors}{self.edge}"

    def pixels(self, image: ImageSource) -> dict[str, Any]:
        found = self.processor([[decoded(image)]], return_tensors="pt")
        return {name: found[name] for name in ("pixel_values", "pixel_attention_mask") if name in found}

    def settings(self) -> tuple[str, dict[str, Any]]:
        tiles = self.processor.size["longest_edge"] // self.processor.max_image_size["longest_edge"]
        return self.name, {"vectors": self._per_tile, "tiles": self.processor.do_image_splitting and tiles}

    def why_not_vllm(self) -> str | None:
        return None if self._has_own_tiles else "vLLM takes only tiles of the size that the model's config names"

    def save(self, folder: Path) -> None:
        super().save(folder)
        own = {"processor_class": "Idefics3Processor", "image_seq_len": self._per_tile}
        (folder / "processor_config.json").write_text(json.dumps(own, indent=2))


class Qwen25Vl(ImageFormat):
    """The image keeps its shape, rounded to whole vectors."""

    name = "Qwen2.5-VL"
    processor_class = "Qwen2VLImageProcessorPil"
    tower = ("model.visual",)
    text_tower = "model.language_model"
    placeholder = "<|image_pad|>"
    without_template = "<|vision_start|><|image_pad|><|vision_end|>"
    has_axes = True

    def text(self, image: ImageSource) -> str:
        rows, columns = self.grid(image)
        return self.placeholder * (rows * columns)

    def pixels(self, image: ImageSource) -> dict[str, Any]:
        found = self.processor([decoded(image)], return_tensors="pt")
        return {name: found[name] for name in ("pixel_values", "image_grid_thw")}

    def grid(self, image: ImageSource) -> tuple[int, int]:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

        side, least, most = self.settings()[1].values()
        height, width = smart_resize(*size_of(image)[::-1], side, least, most)
        return height // side, width // side

    def settings(self) -> tuple[str, dict[str, Any]]:
        side, size = self.processor.patch_size * self.processor.merge_size, self.processor.size
        return self.name, {"side": side, "least": size["shortest_edge"], "most": size["longest_edge"]}


FORMATS: dict[str, type[ImageFormat]] = {"idefics3": Idefics3, "qwen2_5_vl": Qwen25Vl}
"""The supported families, by the `model_type` in their config."""


def image_format(model: Any) -> ImageFormat | None:
    """Return the format that loading attached to a vision-language model, or None for a text-only model."""
    return getattr(model, "image_format", None)


def text_tower(model: Any) -> Any:
    """Return the module that maps token embeddings to the last hidden state."""
    images = image_format(model)
    return model.get_submodule(images.text_tower) if images else model.base_model


def tower_weights(model: Any) -> list[Any]:
    images = image_format(model)
    return [weight for name in (images.tower if images else ()) for weight in model.get_submodule(name).parameters()]
