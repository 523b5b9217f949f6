"""Parses one YAML file of a config group. A process parses each text only once."""

import functools
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.default_element import InputDefault
from hydra.plugins.config_source import ConfigSource
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from components.errors import ConfigError
from orchestrator.config.hydra_state import own_hydra_state

SUGGESTS = "_suggests_"


@dataclass(frozen=True)
class ConfigFile:
    """All callers share one instance, so none may change what it holds."""

    content: Any
    """Without the defaults list and `_suggests_`, and with interpolations unresolved."""
    package: str | None
    """From Hydra's `# @package` header."""
    defaults: tuple[InputDefault, ...]
    suggests: dict[str, Any]
    suggests_in_comment: tuple[str, ...]
    """The overrides of a `# suggests:` comment, which is how the presets of Baton 0.1.0 wrote them."""


def read_config_file(file: Path) -> ConfigFile:
    try:
        return _parse(file.read_text(encoding="utf-8"))
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise ConfigError(f"{file}: {error}") from None


def read_plain_yaml(file: Path) -> dict[str, Any]:
    """A root config as plain data, in which a `${` may be the user's text."""
    if not file.is_file():
        raise ConfigError(f"There is no config file {file}.")
    try:
        content = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise ConfigError(f"{file}: {error}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{file} is not a config: it should hold keys and values, as a run's config.yaml does.")
    return content


@functools.lru_cache(maxsize=2048)
def _parse(text: str) -> ConfigFile:
    node = OmegaConf.load(io.StringIO(text))
    content: Any = OmegaConf.to_container(node)
    defaults: list[InputDefault] = []
    suggests: Any = {}
    if isinstance(node, DictConfig):
        content.pop("defaults", None)
        suggests = content.pop(SUGGESTS, None) or {}
        with own_hydra_state():
            parser = ConfigRepository(ConfigSearchPathImpl())
            defaults = parser._create_defaults_list("this file", parser._extract_defaults_list("this file", node))
    if not isinstance(suggests, dict):
        raise ValueError(f"{SUGGESTS} should hold keys and values, such as `batch.samples: 2`.")
    comment = re.search(r"^# suggests: (.*)", text, re.MULTILINE)
    package = ConfigSource._get_header_dict(text)["package"]
    return ConfigFile(content, package, tuple(defaults), suggests, tuple(comment[1].split()) if comment else ())
