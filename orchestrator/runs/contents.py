"""Digests of the files and folders that a config names, which stay the same when those are moved or copied."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.data.fingerprint import content_hash
from orchestrator.keys import flatten

_PATH_KEY = re.compile(r"(.*[._])?path|(.*\.)?chat_template")
_WHOLE_UP_TO = 1 << 28
_BLOCKS, _BLOCK_SIZE = 256, 1 << 14


def is_path_key(key: str) -> bool:
    """Whether the key, with or without its sections, names something that a run reads."""
    return bool(_PATH_KEY.fullmatch(key))


def input_digests(config: Mapping[str, Any]) -> dict[str, str]:
    """By key, the digest of each file or folder that the config names and that is there."""
    digests = {key: digest(value) for key, value in flatten(config) if is_path_key(key)}
    return {key: value for key, value in digests.items() if value}


def digest(value: object) -> str | None:
    """None for a value that is no absolute path of something that exists, such as a hub id."""
    if not isinstance(value, str) or len(value) >= 4096 or not (path := Path(value)).is_absolute():
        return None
    if path.is_file():
        return _file_digest(path)
    if not path.is_dir():
        return None
    if (path / "model" / "config.json").is_file():  # A run or a checkpoint stands for its model.
        path = path / "model"
    # The tools that copy and download folders leave hidden files in them.
    names = sorted(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
    return content_hash([(name, _file_digest(path / name)) for name in names if not re.search(r"(^|/)\.", name)])


def _file_digest(file: Path) -> str:
    """Large weights take minutes to read, and training changes them throughout, so evenly spread blocks are enough."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        if size <= _WHOLE_UP_TO or file.suffix not in (".safetensors", ".bin"):
            return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
        sampled = hashlib.sha256(str(size).encode())
        for block in range(_BLOCKS):
            stream.seek(block * (size - _BLOCK_SIZE) // (_BLOCKS - 1))
            sampled.update(stream.read(_BLOCK_SIZE))
        return sampled.hexdigest()[:16]
