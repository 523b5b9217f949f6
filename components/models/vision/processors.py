"""A model's own processor, built for images alone and on Pillow.

Pillow needs no torchvision, and gives the same pixels everywhere. The parts for video and audio are left out.
"""

import importlib
import importlib.util
import inspect
import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from transformers.models.auto.configuration_auto import model_type_to_module_name
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES
from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES
from transformers.utils import cached_file

from components.errors import ConfigError, did_you_mean

IMAGE_FILE, PROCESSOR_FILE = "preprocessor_config.json", "processor_config.json"
_FILES = (IMAGE_FILE, PROCESSOR_FILE, "video_preprocessor_config.json")
_NESTED = "image_processor"
"""The key under which newer models keep the image processor's settings in the processor's file."""


@dataclass(frozen=True)
class ProcessorFiles:
    """The files that describe a model's processor. They are saved as they came, but for the user's settings."""

    contents: Mapping[str, bytes]

    @classmethod
    def at(cls, source: str, revision: str | None) -> "ProcessorFiles | None":
        """Read those in a folder or on the hub. A model without any gives None."""
        options: dict[str, Any] = {"revision": revision, "_raise_exceptions_for_missing_entries": False}
        found = {name: cached_file(source, name, **options) for name in _FILES}
        contents = {name: Path(file).read_bytes() for name, file in found.items() if file}
        return cls(contents) if contents else None

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.contents.items():
            (folder / name).write_bytes(content)

    def processor_settings(self) -> dict[str, Any]:
        return dict(json.loads(self.contents.get(PROCESSOR_FILE, b"{}")))

    def image_settings(self) -> dict[str, Any]:
        return dict(self.processor_settings().get(_NESTED) or json.loads(self.contents.get(IMAGE_FILE, b"{}")))

    def with_processor_settings(self, settings: Mapping[str, Any]) -> "ProcessorFiles":
        stored = self.processor_settings()
        return self if settings.items() <= stored.items() else self._with(PROCESSOR_FILE, {**stored, **settings})

    def with_image_settings(self, settings: Mapping[str, Any]) -> "ProcessorFiles":
        # Qwen's files hold its size under two older names, which would win over a new one.
        outdated = ("min_pixels", "max_pixels") if "size" in settings else ()
        merged = {**{key: value for key, value in self.image_settings().items() if key not in outdated}, **settings}
        files = self._with(IMAGE_FILE, merged)
        return files.with_processor_settings({_NESTED: merged}) if _NESTED in self.processor_settings() else files

    def _with(self, name: str, settings: Mapping[str, Any]) -> "ProcessorFiles":
        return ProcessorFiles({**self.contents, name: json.dumps(settings, indent=2).encode()})


def check_settings(config: Any, files: ProcessorFiles, settings: Mapping[str, Any]) -> None:
    """Refuse a key of `model.vision.processor` that the image processor would ignore."""
    kind = _image_processor_class(config, files)
    known = kind.valid_kwargs.__annotations__
    if unknown := [name for name in settings if name not in known]:
        raise ConfigError(
            f"model.vision.processor has no {unknown[0]} in {kind.__name__}. {did_you_mean(unknown[0], known)}"
        )


def with_tile_length(config: Any, files: ProcessorFiles) -> ProcessorFiles:
    """Set the number of vectors of a tile. SmolVLM's processor stores it, instead of deriving it from a tile's size."""
    if not hasattr(config, "scale_factor") or "max_image_size" not in files.image_settings():
        return files
    images = _image_processor(config, files)
    tile, per_vector = images.max_image_size["longest_edge"], config.vision_config.patch_size * config.scale_factor
    if tile % per_vector or (images.do_image_splitting and images.size["longest_edge"] % tile):
        raise ConfigError(
            f"In model.vision.processor, make max_image_size.longest_edge ({tile}) a multiple of {per_vector} "
            "and, with image splitting, size.longest_edge a multiple of that."
        )
    name = _processor_name(config, files)
    return files.with_processor_settings({"processor_class": name, "image_seq_len": (tile // per_vector) ** 2})


def build_processor(config: Any, files: ProcessorFiles, tokenizer: Any) -> Any:
    """Build the processor. It may add tokens to `tokenizer`, which should so be its own."""
    kind = _processor_class(_processor_name(config, files))
    parts = dict.fromkeys(kind.get_attributes()) | {"image_processor": _image_processor(config, files)}
    accepted = inspect.signature(kind.__init__).parameters
    settings = {key: value for key, value in files.processor_settings().items() if key in accepted}
    # Its check of each part's class refuses a missing part, and imports torchvision for the video processor's.
    unchecked = type(kind.__name__, (kind,), {"check_argument_for_proper_class": lambda *_: None})
    return unchecked(**settings | parts | {"tokenizer": tokenizer})


def _image_processor(config: Any, files: ProcessorFiles) -> Any:
    return _image_processor_class(config, files).from_dict(files.image_settings())


def _image_processor_class(config: Any, files: ProcessorFiles) -> Any:
    stored = files.image_settings().get("image_processor_type", "").removesuffix("Fast").removesuffix("Pil")
    usual = dict(IMAGE_PROCESSOR_MAPPING_NAMES.get(config.model_type) or {}).get("pil")
    for name in (stored and f"{stored}Pil", usual):
        if name and hasattr(transformers, name):
            return getattr(transformers, name)
    raise ConfigError(f"transformers has no image processor on Pillow for {config.model_type} models.")


def _processor_name(config: Any, files: ProcessorFiles) -> str:
    stored = (each.get("processor_class") for each in (files.processor_settings(), files.image_settings()))
    for name in (*stored, PROCESSOR_MAPPING_NAMES.get(config.model_type)):
        if name in PROCESSOR_MAPPING_NAMES.values():
            return str(name)
    raise ConfigError(f"transformers has no processor for {config.model_type} models.")


def _processor_class(name: str) -> Any:
    for model_type in (key for key, value in PROCESSOR_MAPPING_NAMES.items() if value == name):
        package = model_type_to_module_name(model_type)
        has_module = importlib.util.find_spec(f"transformers.models.{package}.processing_{package}")
        if has_module and (kind := getattr(_processing_module(package), name, None)):
            return kind
    return getattr(transformers, name)


def _processing_module(package: str) -> Any:
    """Import a model's processor. Some take a helper from the image processor on torchvision, whose twin has it too."""
    own, on_torchvision, on_pillow = (
        f"transformers.models.{package}.{kind}_{package}"
        for kind in ("processing", "image_processing", "image_processing_pil")
    )
    try:
        return importlib.import_module(own)
    except ModuleNotFoundError as error:
        if error.name != "torchvision":
            raise
    sys.modules[on_torchvision] = importlib.import_module(on_pillow)
    try:
        return importlib.import_module(own)
    finally:
        del sys.modules[on_torchvision]
