"""Prepares a run folder for a config, either as a new run or to resume the run that it holds."""

import dataclasses
import re
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Literal

from components.data.fingerprint import is_first_version
from components.errors import ConfigError, RunError
from orchestrator.config.compose import Composed
from orchestrator.config.differences import describe, differences, matches
from orchestrator.config.inputs import moved_inputs
from orchestrator.config.live_objects import DESCRIPTIVE_KEYS
from orchestrator.config.overrides import key_of
from orchestrator.config.variables import refuse_secrets
from orchestrator.console import console
from orchestrator.keys import flatten, laid_over
from orchestrator.runs import rollback
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.contents import input_digests, is_path_key
from orchestrator.runs.files import writing_to
from orchestrator.runs.folder import OUTPUTS, RunFolder, Status
from orchestrator.runs.formats import refuse_newer
from orchestrator.runs.migrations import upgraded
from orchestrator.runs.moving import Move
from orchestrator.runs.provenance import code_versions, named_store
from orchestrator.runs.scrubbing import scrub
from orchestrator.runs.secrets import Secrets, holds_secret, secrets_in

Kind = Literal["train", "eval"]
EVAL_DEFAULTS = ("eval.problems=null",)
"""The overrides that an evaluation starts from, however it is started."""

CHANGE_RESULTS = (
    *("steps", "token_budget", "callbacks.*"),
    *("*judge.options", "*judge.options.*", "*judge.template_args", "*judge.template_args.*"),
    *("*judge.max_tokens", "*judge.constrained", "*judge.explain"),
    *("data*.encoding", "env.tools.search.encoding"),
)
"""Keys that may change on resume but affect the results, so a recipe's stage with another value gets a new folder."""

MAY_CHANGE = (
    *CHANGE_RESULTS,
    "batch.max_tokens",
    "engine.max_sequences",
    "model.gradient_checkpointing",
    "guard.*",
    *("engine.gpu_share", "engine.cache_tokens", "engine.tensor_parallel", "engine.servers", "engine.urls"),
    *("engine.transfer", "engine.weights_dir", "engine.timeout"),
    *("*judge.concurrency", "*judge.retries", "*judge.timeout", "*judge.url", "*judge.api_key_env"),
    *("*judge.cache_dir", "*.workers", "*sandbox.backend"),
    "hardware.*",
    "eval.every",
    "checkpoint.every",
    "checkpoint.keep_*",
    "log.*",
    "tracking.*",
    *("callbacks", "logger", "logger.*"),
)
"""The keys that may change on resume. None changes what has been trained so far, or what a step means."""

_OUR_NAMES = (
    "config.yaml",
    "metrics.jsonl",
    "rollouts.jsonl",
    "history.jsonl",
    "evals",
    "checkpoints",
    "model",
    "models",
    "tasks.jsonl",
    "study.json",
)


def folder_name(*words: str) -> str:
    return re.sub(r"[^\w.-]+", "-", "_".join(filter(None, words)))


def new_folder(*words: str) -> Path:
    """Creates a new folder under `outputs/`, named by the time and the words."""
    name = folder_name(datetime.now().strftime("%Y-%m-%d_%H-%M-%S"), *words)
    with writing_to(OUTPUTS.absolute()):
        OUTPUTS.mkdir(exist_ok=True)
        for number in count(1):
            path = OUTPUTS / (name if number == 1 else f"{name}_{number}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
    return path.absolute()


def prepare(
    folder: RunFolder,
    composed: Composed,
    kind: Kind = "train",
    inherited: Mapping[str, Any] | None = None,
    **more: Any,
) -> bool:
    """Write the config and mark the run `queued`. Returns False, for a finished run that has nothing left to do.

    `more` goes into `run.json` in the same write, so that no reader sees the run without it. So does `inherited`,
    unless the run has results.
    """
    config = composed.config | {"run_dir": None}  # So that the folder can be moved, and its config run again.
    _claim(folder)
    # A command holds the first lock while its ranks start, before they have read the config and taken the second.
    with folder.hold(name=".launch.lock"), folder.hold():
        record = folder.record() if folder.exists() else {}  # A damaged one may have been deleted.
        if record and record.get("kind", "train") != kind:
            raise ConfigError(f"{folder.path} was made by another command. Choose another run_dir.")
        stored = folder.config() if folder.has_results() or (folder.path / "config.yaml").exists() else {}
        old_secrets = [secret for _, secret in secrets_in([stored, record.get("overrides")])]
        if folder.has_results():
            stored = Move.to(composed.working_dir, folder.path, record).config(stored)
            _refuse_changes(folder, stored, config, kind)
            as_long = all(stored.get(key) == config[key] for key in ("steps", "token_budget"))
            if record.get("status") == Status.FINISHED and (kind == "eval" or as_long):
                if old_secrets:
                    folder.write_config(config)
                    scrub(folder.path, old_secrets)
                return False
            _refuse_going_back(folder, composed.config["steps"])
            rollback.remember(folder)
        elif stored and differences(stored, upgraded(config)):
            folder.discard_first_evaluation()
        fields: dict[str, Any]
        if record and folder.has_results():
            fields = {"choices": record.get("choices", {}) | _changeable(composed.choices)}
            fields |= {"contents": input_digests(config) | record.get("contents", {})}
            fields |= {"overrides": Secrets({}).hide_in(record.get("overrides", []))} if old_secrets else {}
        else:
            fields = {"kind": kind, "choices": composed.choices, "overrides": composed.overrides, **code_versions()}
            fields |= {"contents": input_digests(config), "tracking_store": named_store(), **(inherited or {})}
            fields |= {"suggestions": [list(suggestion) for suggestion in composed.suggestions]}
            if is_first_version(record.get("data_fingerprint") or ":"):  # Nothing was trained, so it counts as new.
                fields = {"data_fingerprint": None} | fields
        fields |= {"working_dir": str(composed.working_dir), "place": str(folder.path.resolve())}
        folder.write_config(config)
        folder.clear_stop_request()
        folder.update(status=Status.QUEUED.value, reason="", **fields | more)
        scrub(folder.path, old_secrets)
    return True


def as_it_began(folder: RunFolder, composed: Composed) -> Composed:
    """Returns the run's stored settings if the command that began it is repeated after the presets have changed."""
    if not (composed.from_presets_alone and folder.exists() and folder.has_results()):
        return composed
    record = folder.record()
    then, now = set(record.get("overrides", ())), set(composed.overrides)
    if not all(map(_may_differ, then ^ now)):
        return composed
    stored = Move.to(composed.working_dir, folder.path, record).config(folder.config())
    typed = {key_of(word) for word in then | now}
    # A choice such as algo=dapo names a preset, and sets no key itself.
    given = [pattern for key in typed - composed.choices.keys() for pattern in (key, f"{key}.*")]
    asked = [*given, "run_dir", *(key for key in MAY_CHANGE if key not in CHANGE_RESULTS)]
    if not (drifted := differences(stored, composed.config, asked)):
        return composed
    heading = "These defaults have changed since the run began. It goes on with those from before:"
    console().print("\n".join([heading, *describe(drifted)]))
    kept = laid_over(stored, {key: value for key, value in flatten(composed.config) if matches(key, asked)})
    kept["hardware"] = composed.config["hardware"]
    refuse_secrets(kept)
    return dataclasses.replace(composed, config=kept)


def _may_differ(override: str) -> bool:
    key, value = key_of(override), override.partition("=")[2]
    return matches(key, (*MAY_CHANGE, "hardware", "run_dir", "hydra.*")) or is_path_key(key) or holds_secret(key, value)


def _claim(folder: RunFolder) -> None:
    refuse_newer(folder.path)
    if folder.path.exists() and not folder.path.is_dir():
        raise ConfigError(f"run_dir={folder.path} is a file. Give a folder.")
    ours = folder.exists() or (folder.path / ".claimed").exists()
    if not ours and (taken := [name for name in _OUR_NAMES if (folder.path / name).exists()]):
        raise ConfigError(
            f"{folder.path} is not a run's folder, and its {taken[0]} would be overwritten. Choose another."
        )
    with writing_to(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
        (folder.path / ".claimed").touch()  # A kill may come before run.json is written.


def _changeable(choices: dict[str, str]) -> dict[str, str]:
    return {group: choice for group, choice in choices.items() if group in ("hardware", "callbacks", "logger")}


def _refuse_changes(folder: RunFolder, stored: dict[str, Any], config: dict[str, Any], kind: Kind) -> None:
    free = [*MAY_CHANGE, *DESCRIPTIVE_KEYS, *moved_inputs(folder, stored, config, with_model=kind == "eval")]
    if Checkpoints(folder).follow(config["checkpoint"]["dir"]):
        free.append("checkpoint.dir")
    if changed := describe(differences(stored, upgraded(config), free)):
        raise ConfigError(
            "\n".join([f"The run in {folder.path} began with other settings:", *changed])
            + f"\nOnly these may change: {', '.join(MAY_CHANGE)}, and a path at which the same content lies. "
            "`resume` goes on with the run's own settings. "
            "For new ones, choose another run_dir; "
            "model.path can start the new run from this one's checkpoint."
        )


def _refuse_going_back(folder: RunFolder, steps: int) -> None:
    saved = [each.last_step_begun for each in Checkpoints(folder).positions()]
    if saved and saved[-1] > steps:
        raise ConfigError(f"The run in {folder.path} is at step {saved[-1]} already, so steps cannot be {steps}.")
    if not saved and folder.model_dir.exists():
        raise RunError(
            f"The run in {folder.path} has no checkpoint left to go on from. "
            f"Start a new run from its result with model.path={folder.model_dir}."
        )
