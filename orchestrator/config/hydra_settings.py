"""The `hydra:` block and the `hydra.*` overrides. Each key is obeyed, or else refused with the reason."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from components.errors import ConfigError
from orchestrator.config.differences import matches
from orchestrator.config.merging import Merged
from orchestrator.config.override_text import override_text
from orchestrator.config.overrides import key_of
from orchestrator.keys import flatten

_OBEYED = ("searchpath", "run.dir", "sweep.dir", "mode", "sweeper.params", "sweeper.params.*", "job.name")
_ALREADY_SO = {"job.chdir": False, "verbose": False}
"""Values that ask for what Baton does anyway. So does null, for any key."""
_REASONS = {
    "launcher": "Baton starts its own jobs. Use hardware=slurm for a cluster, and hardware.parallel on one machine.",
    "sweeper": "Baton has its own sweeper. Use hydra.sweeper.params or -m for a grid, and sweep=FILE.yaml for Optuna.",
    "sweep.subdir": "each run of a grid gets a folder named after its values, by which it is resumed. Leave it out.",
    "job.chdir": "a run stays in the working folder, where your modules and data files are found. Leave it out.",
    "job.env_": "a run inherits your shell's variables. Export them there, or in hardware.setup on a cluster.",
    "output": "a run's folder holds its config.yaml and its overrides, and no .hydra folder. Leave it out.",
    "callbacks": "Baton does not run Hydra's callbacks. Use callbacks=[NAME] for Lightning's.",
    **dict.fromkeys(
        ("job_logging", "hydra_logging", "verbose"),
        "Baton does not configure Python's logging. Leave it out; logger=[NAME] chooses where the metrics go.",
    ),
}


@dataclass(frozen=True)
class GridSettings:
    is_multirun: bool
    params: list[str]
    """`hydra.sweeper.params`, as overrides such as `seed=0,1`."""
    folder_as_written: str | None = None
    folder: str | None = None
    """`run_dir` or `hydra.sweep.dir`, resolved."""


def refuse_hydra_groups(keys: Sequence[str]) -> None:
    """Refuses a choice from one of Hydra's own groups, such as `hydra/launcher`."""
    for key in keys:
        if key.startswith("hydra/"):
            raise ConfigError(_refusal(key))


def apply_hydra_settings(merged: Merged, config_file: Path | None, *, in_sweep: bool) -> None:
    """Sets `run_dir` in the node, and replaces its `hydra` section by the values that may be interpolated."""
    block, typed = _checked_block(merged), set(map(key_of, merged.overrides))
    _expose(merged, block, config_file)
    if in_sweep:
        if "hydra.run.dir" in typed:
            raise ConfigError("hydra.run.dir is the folder of a single run. Set hydra.sweep.dir or run_dir instead.")
        return
    if _is_multirun(block):
        raise ConfigError("hydra.mode=MULTIRUN asks for a grid, and this is one run. Add hydra.mode=RUN.")
    if _params(block) and "mode" not in block:
        raise ConfigError("hydra.sweeper.params describes a grid. Add -m to run it, or hydra.mode=RUN for one run.")
    if "hydra.sweep.dir" in typed:
        raise ConfigError("hydra.sweep.dir is the folder of a grid. Add -m, or set run_dir for a single run.")
    if folder := _folder(merged, block, "run.dir"):
        merged.node.run_dir = folder.replace("${", "\\${")
        output_dir = str(Path(folder).expanduser().absolute()).replace("${", "\\${")
        merged.node.hydra.run, merged.node.hydra.runtime.output_dir = {"dir": output_dir}, output_dir


def grid_settings(merged: Merged, config_file: Path | None, *, with_dir: bool) -> GridSettings:
    block = _checked_block(merged)
    _expose(merged, block, config_file)
    folder = _folder(merged, block, "sweep.dir") if with_dir else None
    return GridSettings(_is_multirun(block), _params(block), block.get("sweep.dir"), folder)


def _checked_block(merged: Merged) -> dict[str, Any]:
    """The block's unresolved values, by their dotted keys below `hydra`."""
    content: Any = OmegaConf.to_container(merged.node)
    block = content.get("hydra") or {}
    if not isinstance(block, dict):
        raise ConfigError("hydra is a section, not a value. Set one of its keys, such as hydra.run.dir.")
    given = {key: value for key, value in flatten(block) if value not in (None, {}, [])}
    refused = [key for key in given if not matches(key, _OBEYED) and given[key] is not _ALREADY_SO.get(key)]
    if refused:
        raise ConfigError("\n".join(_refusal(f"hydra.{key}") for key in refused))
    return given


def _refusal(key: str) -> str:
    reason = next((text for start, text in _REASONS.items() if key[len("hydra.") :].startswith(start)), None)
    obeyed = ", ".join(f"hydra.{each}" for each in _OBEYED if "*" not in each)
    return f"{key} cannot be obeyed: {reason or f'of the settings of Hydra, Baton has only {obeyed}.'}"


def _expose(merged: Merged, block: dict[str, Any], config_file: Path | None) -> None:
    """Makes `${hydra.job.name}`, `${hydra:runtime.cwd}` and the like resolvable."""
    words = sorted(word.removeprefix("++") for word in merged.overrides if not key_of(word).startswith("hydra."))
    job = {
        "name": block.get("job.name", "baton"),
        "config_name": config_file.stem if config_file else "config",
        "override_dirname": ",".join(words).replace("${", "{"),
    }
    runtime = {"cwd": str(Path.cwd()).replace("${", "\\${"), "choices": merged.choices}
    merged.node.hydra = {"job": job, "runtime": runtime}


def _is_multirun(block: dict[str, Any]) -> bool:
    mode = str(block.get("mode", "RUN")).removeprefix("RunMode.")
    if mode not in ("RUN", "MULTIRUN"):
        raise ConfigError(f"hydra.mode cannot be {mode}. Choose RUN or MULTIRUN.")
    return mode == "MULTIRUN"


def _params(block: dict[str, Any]) -> list[str]:
    if "sweeper.params" in block:
        raise ConfigError("hydra.sweeper.params should hold keys and their values, such as `seed: 0,1,2`.")
    params = {key: value for key, value in block.items() if key.startswith("sweeper.params.")}
    texts = {key: value if isinstance(value, str) else override_text(value) for key, value in params.items()}
    return [f"{key.removeprefix('sweeper.params.')}={text}" for key, text in texts.items()]


def _folder(merged: Merged, block: dict[str, Any], key: str) -> str | None:
    """`run_dir` or the block's key, resolved. The one that was typed wins, and otherwise `run_dir`."""
    typed = set(map(key_of, merged.overrides))
    if {"run_dir", f"hydra.{key}"} <= typed:
        raise ConfigError(f"run_dir and hydra.{key} both name the folder. Give one of them.")
    if key in block and "run_dir" not in typed and (f"hydra.{key}" in typed or merged.node.get("run_dir") is None):
        merged.node.run_dir = block[key]
    folder = merged.node.get("run_dir")
    return folder if isinstance(folder, str) else None
