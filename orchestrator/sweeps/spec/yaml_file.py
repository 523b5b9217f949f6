"""Reads the YAML file of a sweep or a recipe as plain data, and refuses one that is too large."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from components.errors import ConfigError

MAX_BYTES, MAX_VALUES, MAX_LEVELS = 100_000, 10_000, 20

_LARGEST_NUMBER = 2**63 - 1
_TEXT_TAG = "tag:yaml.org,2002:str"


def read_yaml(file: Path) -> dict[str, Any]:
    with file.open("rb") as opened:
        data = opened.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{file} has over {MAX_BYTES:,} bytes, the most that a sweep or a recipe may have.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{file}, line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    return parse_yaml(text, str(file))


def parse_yaml(text: str, source: str) -> dict[str, Any]:
    """Parses YAML as Hydra does: 1e-6 is a number, and a duplicate key is an error."""
    try:
        _check_size(text, source)
        if not isinstance(yaml.safe_load(text), dict):
            raise ConfigError(f"{source} is not a sweep or a recipe: it should hold keys such as `space` or `stages`.")
        return dict(_plain(OmegaConf.to_container(OmegaConf.create(text)), source))
    except ConfigError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Indent with spaces, not tabs." if "\\t" in str(error.problem) else "Correct the YAML there."
        advice = "Replace the no-break spaces with plain ones." if "\xa0" in text else advice
        raise ConfigError(f"{source}{line}: {error.problem}. {advice}") from None
    except (yaml.YAMLError, OmegaConfBaseException, ValueError, OverflowError) as error:
        raise ConfigError(f"{source} cannot be read as YAML: {str(error).splitlines()[0]}.") from None


@dataclass(frozen=True)
class _Size:
    values: int = 1
    characters: int = 0
    levels: int = 0

    def including(self, part: "_Size") -> "_Size":
        return _Size(self.values + part.values, self.characters + part.characters, max(self.levels, part.levels + 1))


def _check_size(text: str, source: str) -> None:
    """Checks the expanded size before any value is built, since ten lines of aliases can mean a billion values."""
    anchors: dict[str | None, _Size] = {}
    open_collections: list[tuple[str | None, _Size]] = [(None, _Size(0))]
    for event in yaml.parse(text, yaml.SafeLoader):
        place = f"{source}, line {event.start_mark.line + 1}" if event.start_mark else source
        if getattr(event, "tag", None) not in (None, _TEXT_TAG):
            raise ConfigError(f"{place} has a YAML tag. Write a plain value, or put it in quotes.")
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, _Size()))
        elif isinstance(event, yaml.CollectionEndEvent | yaml.ScalarEvent | yaml.AliasEvent):
            if isinstance(event, yaml.CollectionEndEvent):
                anchor, size = open_collections.pop()
            elif isinstance(event, yaml.ScalarEvent):
                anchor, size = event.anchor, _text_size(event.value, place)
            elif event.anchor in anchors:
                anchor, size = None, anchors[event.anchor]
            else:
                raise ConfigError(f"{place}: *{event.anchor} names no value that has ended above it. Write it out.")
            anchors[anchor] = size
            open_collections[-1] = open_collections[-1][0], open_collections[-1][1].including(size)
        size = open_collections[-1][1]
        if len(open_collections) - 1 + size.levels > MAX_LEVELS + 1:
            raise ConfigError(f"{place} is nested over {MAX_LEVELS} levels deep. Use dotted keys, such as optim.lr.")
        if size.values > MAX_VALUES or size.characters > MAX_BYTES:
            raise ConfigError(
                f"{place}: with its aliases written out, this has over {MAX_VALUES:,} keys and values or "
                f"{MAX_BYTES:,} characters. Make it smaller."
            )


def _text_size(text: str, place: str) -> _Size:
    if re.search("[\0\ud800-\udfff]", text):
        raise ConfigError(f"{place} has an escape that stands for no character. Take it out.")
    if text.count("${") > MAX_LEVELS or ("${" in text and sum(map(text.count, "[{")) > 2 * MAX_LEVELS):
        raise ConfigError(f"{place} has over {MAX_LEVELS} interpolations, or too many brackets in one. Simplify it.")
    return _Size(characters=len(text))


def _plain(value: Any, source: str) -> Any:
    """Converts keys to strings and `steps: "30"` to 30. A setting that takes a string converts the number back."""
    if isinstance(value, dict):
        return {str(key): _plain(item, source) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, source) for item in value]
    if isinstance(value, int) and abs(value) > _LARGEST_NUMBER:
        raise ConfigError(f"{source} has a whole number above {_LARGEST_NUMBER:.1e}. If it is text, put it in quotes.")
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|[1-9][0-9]{0,17}", value) else value
