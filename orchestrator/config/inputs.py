"""Checks that a resumed run's input files have the content that it began with, even if they have been moved."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from components.data.base import Splits
from components.data.fingerprint import data_fingerprint
from components.errors import RunError
from orchestrator.config.build import build
from orchestrator.config.data_limit import without_limit
from orchestrator.config.differences import target_over
from orchestrator.console import command_line, near
from orchestrator.keys import flatten
from orchestrator.runs.contents import digest, input_digests, is_data_key, is_path_key
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.legacy_data import with_legacy_data_options
from orchestrator.runs.provenance import data_has_changed, tasks_fingerprint

_TEMPLATE_TOKENS = 200
"""More than a chat template adds to a prompt."""


def moved_inputs(
    folder: RunFolder, stored: Mapping[str, Any], config: Mapping[str, Any], *, with_model: bool = False
) -> list[str]:
    """The keys whose path has changed and whose content has not. Other content under the same path is refused.

    A training run needs its starting model only in some cases, and then checks the weights itself.
    """
    record = folder.record() if folder.exists() else {}
    old, new = dict(flatten(stored)), dict(flatten(config))
    then, now = record.get("contents") or {}, input_digests(config)
    guarded = guarded_inputs(config)
    moved = []
    for key in (key for key in old if is_path_key(key) and not is_data_key(key) and key in now):
        before = then.get(key) or digest(key, old[key])
        if old[key] != new[key]:
            is_gone = str(old[key]).startswith("/") and not os.path.exists(old[key])  # noqa: PTH110
            if before == now[key] or (not before and is_gone and Path(old[key]).name == Path(new[key]).name):
                moved.append(key)
        elif before != now[key] and key in guarded and (with_model or key != "model.path"):
            raise RunError(
                f"{key}={new[key]} has changed since the run in {folder.path} began, so it cannot go on as the same "
                "run. Restore it, or choose another run_dir."
            )
    data = [key for key in old if is_path_key(key) and is_data_key(key) and old[key] and new.get(key)]
    if any(key in now and then.get(key) != now[key] for key in data) and _same_but_for(data, old, new):
        _refuse_other_tasks(folder, record, config)
    return [*moved, *(key for key in data if key in now)]


def guarded_inputs(config: Mapping[str, Any]) -> dict[str, str]:
    """The digests of the inputs that must not change, by key. A user's own component may write to its files."""
    flat = dict(flatten(config))

    def is_ours(key: str) -> bool:
        return not (found := target_over(flat, key)) or found[0].startswith("components.")

    return {key: value for key, value in input_digests(config).items() if is_data_key(key) or is_ours(key)}


def refuse_new_code(root: Path, files: Sequence[str], *, from_python: bool = False) -> None:
    if files:
        remedy = "add new_code=True to the call." if from_python else command_line("resume", near(root), "--new-code")
        raise RunError(
            f"Your code has changed since the work in {near(root)} began: {', '.join(files)}. Restore it, or go on "
            f"with the new code, which is then recorded: {remedy}"
        )


def _same_but_for(paths: Sequence[str], old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether only the paths of the data differ. If another data setting does, the error should name that one."""
    keys = (key for key in old if is_data_key(key) and key not in paths and not key.endswith("encoding"))
    return all(old[key] == new.get(key) for key in keys)


def _refuse_other_tasks(folder: RunFolder, record: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    """A file may have other bytes and the same tasks, as when a spreadsheet has been saved again."""
    if not (stored := record.get("data_fingerprint")):
        return
    section, limit = without_limit(with_legacy_data_options(config, record)["data"])
    (source := build(section, "data")).limit_training(limit)
    splits = source.load_limited()
    if "tasks_fingerprint" in record:
        has_changed = record["tasks_fingerprint"] != tasks_fingerprint(splits, like=stored)
    else:  # 0.1.0 hashed the tasks that were left once the overlong ones had been dropped.
        most = config["eval"]["problems"]
        used = [*splits.train, *splits.validation[:most], *splits.test[:most]]
        is_comparable = record["kind"] == "train" and _all_fit(splits, config)
        has_changed = is_comparable and data_fingerprint(used, like=stored) != stored
    if has_changed:
        raise data_has_changed(folder)


def _all_fit(splits: Splits, config: Mapping[str, Any]) -> bool:
    """Whether no tokenizer could find any prompt too long: a token is at least a byte."""
    model = config["model"]
    room = model["max_prompt_tokens"] - _TEMPLATE_TOKENS - len((model["system_prompt"] or "").encode())
    tasks = (*splits.train, *splits.validation, *splits.test)
    return all(not task.images and len(str(task.prompt).encode(errors="replace")) <= room for task in tasks)
