"""Digests of the input files and folders that a config names. A digest stays the same when the input is moved."""

import functools
import glob
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from components.data.fingerprint import content_hash
from orchestrator.keys import flatten

_PATH_KEY = re.compile(r"(.*[._])?path|(.*\.)?chat_template|.*judge\.model")
_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_MODEL_SUFFIXES = (*_WEIGHT_SUFFIXES, ".json", ".jinja")
_MAX_FULLY_HASHED_BYTES = 1 << 26
_BLOCKS, _BLOCK_SIZE = 256, 1 << 14


def is_path_key(key: str) -> bool:
    """Returns whether the dotted key names a file or a folder that the run reads."""
    return bool(_PATH_KEY.fullmatch(key))


def is_data_key(key: str) -> bool:
    return key.startswith("data.")


def input_digests(config: Mapping[str, Any]) -> dict[str, str]:
    """Returns, by key, the digest of each existing file, model or data set that the config names."""
    digests = {key: digest(key, value) for key, value in flatten(config) if is_path_key(key)}
    return {key: value for key, value in digests.items() if value}


def align_inputs(runs: Sequence[tuple[Mapping[str, Any], dict[str, Any]]]) -> None:
    """Rewrites the paths in the runs' flattened configs, so that two are equal exactly if their content was."""
    names: dict[tuple[str, str], str] = {}
    for record, flat in runs:
        for key in [key for key, value in flat.items() if str(value).startswith("/") and is_path_key(key)]:
            content = (record.get("contents") or {}).get(key)
            tasks = record.get("data_fingerprint") if is_data_key(key) else None
            marks = [(key, mark) for mark in (content, tasks) if mark]
            if same := [names[mark] for mark in marks if mark in names]:
                flat[key] = same[0]
            elif content and (key, flat[key]) in names:  # Another run had other content under this path.
                flat[key] = f"{flat[key]} ({content[:6]})"
            names |= dict.fromkeys([*marks, (key, flat[key])] if content else marks, flat[key])


def digest(key: str, value: object) -> str | None:
    """Returns the digest of a path, or None for a hub id, a missing path, or a folder without a model or data."""
    if not isinstance(value, str) or not (path := Path(value)).is_absolute():
        return None
    if os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it takes text of any length
        return _file_digest(path)
    if is_data_key(key):
        pattern = f"{glob.escape(value)}/**" if os.path.isdir(path) else value  # noqa: PTH112
        files = [Path(name) for name in glob.iglob(pattern, recursive=True)]  # noqa: PTH207
    else:  # A run or a checkpoint stands for its model.
        models = (folder for folder in (path / "model", path) if any(folder.glob("*config.json")))
        files = [file for file in next(models, Path(os.devnull)).glob("[!.]*") if file.suffix in _MODEL_SUFFIXES]
    digests = [_file_digest(file) for file in sorted(files) if file.is_file()]
    return content_hash(digests) if digests else None


def _file_digest(file: Path) -> str:
    stat = file.stat()
    return _read_digest(file, stat.st_size, (stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns))


@functools.cache
def _read_digest(file: Path, size: int, version: tuple[int, ...]) -> str:
    """Hashes a file. Large weight files are only sampled in evenly spaced blocks, since training changes all parts."""
    with file.open("rb") as stream:
        if size <= _MAX_FULLY_HASHED_BYTES or file.suffix not in _WEIGHT_SUFFIXES:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
        sampled = hashlib.sha256(str(size).encode())
        for block in range(_BLOCKS):
            stream.seek(block * (size - _BLOCK_SIZE) // (_BLOCKS - 1))
            sampled.update(stream.read(_BLOCK_SIZE))
        return sampled.hexdigest()[:16]
