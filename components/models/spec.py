"""The config keys of a model."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from components.errors import ConfigError
from components.utils.bounds import Count, Positive, PositiveInt

TINY = "builtin:tiny"
TINY_VISION = f"{TINY}_vision"
ALL_LINEAR = "all-linear"


@dataclass(frozen=True)
class Lora:
    rank: Count = 0
    alpha: Positive | None = None
    targets: str | list[str] = ALL_LINEAR
    rslora: bool = False
    dora: bool = False
    modules_to_save: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Vision:
    train: bool = False
    processor: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelSpec:
    path: str
    revision: str | None = None
    system_prompt: str | None = None
    chat_template: str | None = "auto"
    template_args: dict[str, Any] = field(default_factory=dict)
    max_prompt_tokens: PositiveInt = 2048
    gradient_checkpointing: bool = False
    routing_replay: bool = True
    trust_remote_code: bool = False
    lora: Lora = field(default_factory=Lora)
    vision: Vision = field(default_factory=Vision)
    quantize: Literal["nf4"] | None = None
    prompt_format: str | None = None

    def __post_init__(self) -> None:
        if self.prompt_format is not None and self.prompt_format.count("{prompt}") != 1:
            raise ConfigError("model.prompt_format needs {prompt} once, as in 'Question: {prompt}\\nAnswer:'.")
        if self.prompt_format and self.chat_template != "auto":
            raise ConfigError("model.prompt_format takes the place of a chat template. Set model.chat_template=auto.")
        if self.template_file and not os.path.isfile(self.template_file):  # noqa: PTH113 - it may be any text
            raise ConfigError(f"model.chat_template={self.chat_template!s:.200} should be auto, none or a Jinja file.")

    @property
    def template_file(self) -> Path | None:
        return None if self.chat_template in ("auto", "none", None) else Path(str(self.chat_template))


class TextModelSpec(ModelSpec):
    """A model that is loaded without its vision tower, where transformers has a class for the text model alone.

    0.1.0 loaded Qwen3.5 so, and the checkpoints of its runs name their weights accordingly.
    """
