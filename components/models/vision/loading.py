"""Reading what a vision-language model has besides its weights and its tokenizer."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers
from PIL import Image
from transformers.utils import cached_file

from components.data.images import image_source_of
from components.errors import ConfigError, did_you_mean
from components.models.spec import TINY, TINY_VISION
from components.models.vision.image_formats import FORMATS, Idefics3, ImageFormat


def family_at(source: str, revision: str | None) -> type[ImageFormat] | None:
    if source.startswith(TINY):
        return Idefics3 if source.startswith(TINY_VISION) else None
    config, _ = transformers.PreTrainedConfig.get_config_dict(source, revision=revision)
    return FORMATS.get(config.get("model_type", ""))


def config_at(source: str, revision: str | None) -> Any:
    if source.startswith(TINY):
        from components.models.vision.tiny import tiny_vision_config

        return tiny_vision_config()
    return transformers.AutoConfig.from_pretrained(source, revision=revision)


def load_format(config: Any, source: str, revision: str | None, settings: Mapping[str, Any]) -> ImageFormat:
    family = FORMATS[config.model_type]
    kind = getattr(transformers, family.processor_class)
    known = kind.valid_kwargs.__annotations__
    if unknown := [name for name in settings if name not in known]:
        raise ConfigError(
            f"model.vision.processor has no {unknown[0]} in {family.name}. {did_you_mean(unknown[0], known)}"
        )
    if source.startswith(TINY):
        from components.models.vision.tiny import tiny_vision_processor as make
    else:
        make = functools.partial(kind.from_pretrained, source, revision=revision)
    # Qwen's files hold its size under two older names, which would win over a new one.
    outdated = dict.fromkeys(known.keys() & {"min_pixels", "max_pixels"}) if "size" in settings else {}
    if not settings:
        return family(config, make())
    try:
        images = family(config, make(**{**outdated, **settings}))
        images.pixels(image_source_of(Image.new("RGB", (64, 64))))
    except ConfigError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"{family.name}'s processor fails with model.vision.processor ({cause}). Mend it.") from None
    return images


def processor_template(source: str, revision: str | None) -> str | None:
    """Older models keep the chat template that knows images in a file that only their processor reads."""
    if not family_at(source, revision):
        return None
    file = cached_file(source, "chat_template.json", revision=revision, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(file).read_bytes())["chat_template"] if file else None
