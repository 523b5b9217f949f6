"""A code snapshot: a copy of Baton and of the user's modules, which jobs run so that later edits cannot affect them."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from components.utils.processes import CODE_ROOT
from orchestrator.config import catalogue
from orchestrator.keys import flatten
from orchestrator.runs.checkpoints import appearing_whole, remove_whole

_PACKAGES = ("baton", "components", "orchestrator")


def code_dir(root: Path) -> Path:
    return root / ".code" / "baton"


def project_dir(root: Path) -> Path:
    return root / ".code" / "project"


def exists(root: Path) -> bool:
    return project_dir(root).exists()


def take(root: Path, working_dir: Path, configs: Iterable[Mapping[str, Any]]) -> None:
    """Takes a new snapshot. The `_target_`s in `configs` identify packages that hold no Python file directly."""
    targets = [value for config in configs for key, value in flatten(config) if key.endswith("_target_")]
    remove_whole(root / ".code")
    with appearing_whole(root / ".code") as draft:
        _copy_baton(draft / "baton")
        named = {part for target in targets for part in target.replace(":", ".").split(".")}
        _copy_modules(working_dir, draft / "project", named, root)
    # Linked only now, because a draft is flushed to disk with all that it holds.
    _link_other_files(working_dir, project_dir(root), root)


def is_outdated(root: Path) -> bool:
    """Returns whether the config keys have changed since the snapshot, so that it could not read new configs."""

    def keys(conf: Path) -> set[str]:
        return {key for key, _ in flatten(yaml.safe_load((conf / "config.yaml").read_bytes()))}

    then, now = (base / "orchestrator/runs/migrations.py" for base in (code_dir(root), CODE_ROOT))
    has_migrated = not then.exists() or then.read_bytes() != now.read_bytes()
    return has_migrated or keys(code_dir(root) / "baton/conf") != keys(catalogue.shipped("conf"))


def refresh(root: Path, working_dir: Path) -> None:
    """Updates Baton's code and the links in a snapshot that no job is using.

    The user's modules are left as they are.
    """
    if is_outdated(root):
        remove_whole(code_dir(root))
        with appearing_whole(code_dir(root)) as draft:
            _copy_baton(draft)
    for folder, subfolders, files in os.walk(project_dir(root)):
        for path in (Path(folder, name) for name in (*subfolders, *files)):
            if path.is_symlink():
                path.unlink()
    _link_other_files(working_dir, project_dir(root), root)


def _copy_baton(target: Path) -> None:
    for package in _PACKAGES:
        shutil.copytree(CODE_ROOT / package, target / package)
    shutil.copytree(catalogue.shipped("conf"), target / "baton/conf", dirs_exist_ok=True)  # As in a wheel.


def _copy_modules(source: Path, target: Path, named: Collection[str], root: Path) -> None:
    target.mkdir()
    for path in _entries(source, root):
        if path.suffix == ".py" and path.is_file():
            shutil.copy2(path, target)
        elif path.name.isidentifier() and path.is_dir() and (path.name in named or any(path.glob("*.py"))):
            is_loop = source.resolve().is_relative_to(path.resolve())
            if not is_loop:
                _copy_modules(path, target / path.name, named, root)


def _link_other_files(source: Path, target: Path, root: Path) -> None:
    """Links to the project's other files, so that a copied module still finds the data files beside it."""
    for path in _entries(source, root):
        copy = target / path.name
        if copy.is_dir():
            _link_other_files(path, copy, root)
        elif not copy.exists() and not root.is_relative_to(path):
            copy.symlink_to(path)


def _entries(folder: Path, root: Path) -> list[Path]:
    ours = [root, *(CODE_ROOT / package for package in _PACKAGES)]
    return [path for path in folder.iterdir() if not path.name.startswith((".", "__pycache__")) and path not in ours]
