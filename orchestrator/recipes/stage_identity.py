"""Identifies a stage by everything that it depends on, so that its folder is reused, also across versions of Baton."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from components.data.fingerprint import content_hash
from orchestrator.config.differences import differences, matches
from orchestrator.config.model_path import PROMPT_KEYS
from orchestrator.config.preparing import CHANGE_RESULTS, MAY_CHANGE
from orchestrator.keys import flatten, with_values
from orchestrator.recipes.stages import Stage
from orchestrator.runs.contents import digest, is_path_key
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.migrations import upgraded

_IGNORED_KEYS = ("run_dir", "checkpoint.dir", *(key for key in MAY_CHANGE if key not in CHANGE_RESULTS))
_LEGACY_IGNORED_KEYS = (
    *("run_dir", "batch.max_tokens", "engine.max_sequences", "model.gradient_checkpointing", "guard.*"),
    *("engine.gpu_share", "engine.tensor_parallel", "engine.servers", "engine.urls"),
    *("engine.transfer", "engine.weights_dir", "engine.timeout"),
    *("*judge.concurrency", "*judge.retries", "*judge.timeout", "*judge.url", "*judge.api_key_env"),
    *("*judge.cache_dir", "*sandbox.workers", "*sandbox.backend"),
    *("hardware.*", "eval.every", "checkpoint.every", "checkpoint.keep_*", "log.*", "tracking.*"),
)


@dataclass(frozen=True)
class StageIdentity:
    stage: Stage
    config: Mapping[str, Any]
    """The stage's config, with placeholders for the outputs of earlier stages."""
    inputs: Mapping[str, list[str]]
    """For each key that reads an earlier stage, the name of that stage's folder and the path within it."""

    def settings(self) -> dict[str, Any]:
        """Returns the config with a digest in place of each path, which `run.json` stores as `depends_on`."""
        paths = {key: value for key, value in flatten(self.config) if is_path_key(key) and key not in self.inputs}
        digests = {key: digest(key, value) or value for key, value in paths.items()}
        return with_values(self.config, {**digests, **self.inputs})

    def folder_name(self, root: Path, settings: Mapping[str, Any]) -> str:
        """Returns the name of the folder below `root` that already holds this stage, or a name for a new one."""
        for run in map(RunFolder, sorted(root.glob(f"{self.stage.name}_{'?' * 8}"))):
            if not run.exists() or (record := run.record()).get("kind") != self.stage.kind:
                continue
            if "depends_on" not in record and self._matches_legacy_hash(run):
                run.update(depends_on=settings)
                return run.path.name
            if "depends_on" in record and not differences(upgraded(record["depends_on"]), settings, _IGNORED_KEYS):
                return run.path.name
        kept = {key: value for key, value in flatten(settings) if not matches(key, _IGNORED_KEYS)}
        return f"{self.stage.name}_{content_hash(self.stage.kind, kept)[:8]}"

    def _matches_legacy_hash(self, run: RunFolder) -> bool:
        """Returns whether a folder of Baton 0.1.0 holds this stage, going by the hash in the folder's name."""
        current, old_config = dict(flatten(self.config)), run.config_as_stored()
        if "model.path" in self.inputs:
            # The stored config has the prompt settings that it took from the earlier stage.
            old_config["model"] |= {
                name: self.config["model"][name] for name in PROMPT_KEYS if name in old_config["model"]
            }
        stored = dict(flatten(old_config)) | dict(self.inputs)
        kept = {key: value for key, value in stored.items() if not matches(key, _LEGACY_IGNORED_KEYS)}
        paths = [key for key, value in kept.items() if key.endswith("path") and isinstance(value, str)]
        files = [_legacy_digest(Path(str(current.get(key)))) for key in paths]
        if not run.path.name.endswith(content_hash(self.stage.kind, kept, files)[:8]):
            return False
        covered_by_hash = [*self.inputs, *(key for key, file in zip(paths, files, strict=True) if file)]
        return not differences(upgraded(old_config), self.config, [*_IGNORED_KEYS, *covered_by_hash])


def _legacy_digest(path: Path) -> object:
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    weights = sorted([*path.glob("*.safetensors"), *path.glob("model/*.safetensors")]) if path.is_absolute() else []
    return [(each.name, each.stat().st_size, int(each.stat().st_mtime)) for each in weights]
