"""Reading what a vision-language model has besides its weights and its tokenizer."""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from components.errors import ConfigError
from components.models.spec import TINY
from components.models.vision.image_formats import TRIAL_SIZE, ImageFormat, image_format
from components.models.vision.processors import IMAGE_FILE, ProcessorFiles, check_settings, with_tile_length
from components.models.vision.token_types import token_type_arguments
from components.models.vision.towers import auto_class, has_towers, text_tower


def processor_files(source: str, revision: str | None) -> ProcessorFiles | None:
    if source.startswith(TINY):
        from components.models.vision.tiny import tiny_vision_processor

        return ProcessorFiles({IMAGE_FILE: tiny_vision_processor().to_json_string().encode()})
    return ProcessorFiles.at(source, revision)


def format_with(config: Any, files: ProcessorFiles, tokenizer: Any, settings: Mapping[str, Any]) -> ImageFormat:
    """Return the model's format under `model.vision.processor`, whose settings are tried at once."""
    if not settings:
        return ImageFormat(config, with_tile_length(config, files), tokenizer, settings)
    check_settings(config, files, settings)
    try:
        images = ImageFormat(config, with_tile_length(config, files.with_image_settings(settings)), tokenizer, settings)
    except ConfigError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise _bad_settings(str(error).strip().partition("\n")[0]) from None
    try:
        images.check()
    except ConfigError as error:
        raise _bad_settings(str(error)) from None
    return images


def why_no_images(model: Any) -> str | None:
    """Return a sentence on why the model cannot be shown images, or None if it can."""
    if not has_towers(model.config) or getattr(model.config, "vision_config", None) is None:
        return "It has no vision tower."
    if not (images := image_format(model)):
        return f"Its folder lacks the image processor's {IMAGE_FILE}."
    if "mm_encoder_outputs" not in inspect.signature(type(model).forward).parameters:
        return "Its forward pass takes no image features that were computed beforehand."
    try:
        images.check()
    except ConfigError as error:
        return str(error)
    types = images.layout_at(TRIAL_SIZE).token_types
    if other := [name for name in token_type_arguments(model) if not types.get(name, True)]:
        return f"Its {other[0]} say more than which tokens are an image's."
    return None


def adapts_text_model(config: Any, source: str, revision: str | None) -> bool:
    """Whether the adapter at `source` names its layers as its base's text model does when it is loaded alone."""
    from peft import load_peft_weights

    if auto_class(config) is auto_class(config, text_only=True):
        return False
    with torch.device("meta"):
        whole = auto_class(config).from_config(config)
    tower = text_tower(whole)
    prefix = next(f"base_model.model.{name}." for name, module in whole.named_modules() if module is tower)
    return not any(name.startswith(prefix) for name in load_peft_weights(source, device="cpu", revision=revision))


def processor_template(source: str, revision: str | None) -> str | None:
    """Older models keep the chat template that knows images in a file that only their processor reads."""
    if not transformers.PreTrainedConfig.get_config_dict(source, revision=revision)[0].get("vision_config"):
        return None
    file = cached_file(source, "chat_template.json", revision=revision, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(file).read_bytes())["chat_template"] if file else None


def _bad_settings(cause: str) -> ConfigError:
    return ConfigError(f"The image processor fails with model.vision.processor. Mend that. The cause: {cause}")
