"""What a model reads for an image, as its own processor says: the text that stands for it, and its pixels."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from components.data.images import decoded, size_of
from components.errors import ConfigError
from components.models.vision.processors import ProcessorFiles, build_processor
from components.models.vision.token_types import SUFFIX
from components.types import ImageSource

TRIAL_SIZE = (64, 64)
_COMPARED_SIZES = (TRIAL_SIZE, (640, 480), (300, 2400))
_KEPT_LAYOUTS = 8192
_SKIPPING_ARITHMETIC = {"do_rescale": False, "do_normalize": False, "resample": Image.Resampling.NEAREST}
_BRACKETS = (("vision_start_token_id", "vision_end_token_id"), ("image_start_token_id", "image_end_token_id"))


@dataclass(frozen=True)
class ImageLayout:
    """What follows from an image's size alone."""

    text: str
    """What replaces the chat template's mark. It has a placeholder for each of the image's vectors."""
    vectors: int
    token_types: dict[str, bool]
    """For each kind of token types that the processor gives, whether they are 1 at placeholders and 0 elsewhere."""
    grids: dict[str, Tensor]
    """The processor's small tables of whole numbers, such as `image_grid_thw`, which rotary positions may follow."""


class ImageFormat:
    """One model's processor. It is built when the first image needs it, so a run on text alone cannot fail on it."""

    def __init__(self, config: Any, files: ProcessorFiles, tokenizer: Any, settings: Mapping[str, Any]) -> None:
        self.config = config
        self.files = files
        self._tokenizer = tokenizer
        # A processor class has its own defaults for some switches, which win over the image processor's.
        self._switches = {name: value for name, value in settings.items() if name.startswith(("do_", "pan_"))}
        self.layout_at = functools.lru_cache(_KEPT_LAYOUTS)(self._layout_at)

    def __deepcopy__(self, memo: dict[int, Any]) -> "ImageFormat":
        return self

    @functools.cached_property
    def processor(self) -> Any:
        return build_processor(self.config, self.files, self._tokenizer)

    @property
    def placeholder_id(self) -> int:
        """The token whose place one of an image's vectors takes."""
        return int(self.config.image_token_id)

    @property
    def placeholder(self) -> str:
        return str(self._tokenizer.convert_ids_to_tokens(self.placeholder_id))

    @property
    def mark(self) -> str:
        """What a chat template writes once for each image, and the processor replaces."""
        return str(self.processor.image_token)

    @property
    def without_template(self) -> str:
        """What a chat template would write for an image. Some processors leave the tokens around it to the template."""
        for names in _BRACKETS:
            ids = [getattr(self.config, name, None) for name in names]
            if None not in ids:
                opening, closing = self._tokenizer.convert_ids_to_tokens(ids)
                if opening not in self.layout_at(TRIAL_SIZE).text:
                    return f"{opening}{self.mark}{closing}"
        return self.mark

    def layout(self, image: ImageSource) -> ImageLayout:
        return self.layout_at(size_of(image))

    def pixels(self, image: ImageSource) -> dict[str, Tensor]:
        """Return the arguments of the model's `get_image_features`."""
        return self._processed(decoded(image))[2]

    def makes_tokens_like(self, other: "ImageFormat") -> bool:
        """Whether two models read the same text for images of several sizes."""
        return all(self.layout_at(size).text == other.layout_at(size).text for size in _COMPARED_SIZES)

    def check(self) -> None:
        """Raise a `ConfigError` if the processor does not work, or does more to a prompt than to replace its marks."""
        try:
            text, tokens, _ = self._processed(Image.new("RGB", TRIAL_SIZE))
            own = self._tokenizer(text, add_special_tokens=False)["input_ids"]
            is_understood = self.placeholder_id in own and own == tokens["input_ids"].tolist()
        except ConfigError:
            raise
        except (AttributeError, ImportError, LookupError, TypeError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ConfigError(f"The model's processor fails ({cause}).") from None
        if not is_understood:
            raise ConfigError("The model's processor does not write a placeholder token for each vector of an image.")

    def save(self, folder: Path) -> None:
        self.files.save(folder)

    def _layout_at(self, size: tuple[int, int]) -> ImageLayout:
        known = self.processor.image_processor.valid_kwargs.__annotations__
        quick = {name: value for name, value in _SKIPPING_ARITHMETIC.items() if name in known}
        text, tokens, pixels = self._processed(Image.new("RGB", size), quick)
        is_vector = tokens["input_ids"] == self.placeholder_id
        types = {
            name: values.long().equal(is_vector.long()) for name, values in tokens.items() if name.endswith(SUFFIX)
        }
        grids = {name: values for name, values in pixels.items() if values.ndim <= 2 and values.dtype == torch.int64}
        return ImageLayout(text, int(is_vector.sum()), types, grids)

    def _processed(
        self, image: Image.Image, options: Mapping[str, Any] | None = None
    ) -> tuple[str, dict[str, Tensor], dict[str, Tensor]]:
        """Return the text for one image, the outputs with a value for each of its tokens, and the other outputs."""
        found = self.processor(
            images=[[image]],
            text=[self.mark],
            add_special_tokens=False,
            return_text_replacement_offsets=True,
            return_tensors="pt",
            images_kwargs={**self._switches, **(options or {})},
        )
        ((replaced,),) = found.pop("text_replacement_offsets")
        names = [name for name in found if name in ("input_ids", "attention_mask") or name.endswith(SUFFIX)]
        tokens = {name: found.pop(name)[0] for name in names}
        return replaced["replacement"], tokens, {name: torch.as_tensor(values) for name, values in found.items()}


def image_format(model: Any) -> ImageFormat | None:
    """Return the format that loading attached to a model, or None if it has no vision tower or no processor files."""
    return getattr(model, "image_format", None)
