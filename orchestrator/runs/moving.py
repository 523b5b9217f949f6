"""Finds a run's project and input files after the project or the run has been moved or copied."""

import glob
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.keys import flatten, with_values
from orchestrator.runs.contents import is_path_key
from orchestrator.runs.folder import INPUTS
from orchestrator.runs.own_code import targets


@dataclass(frozen=True)
class Move:
    """The old and the current location of a project (the working folder) and of a run's or study's folder (`place`)."""

    old_project: Path
    project: Path
    old_place: Path | None
    place: Path

    @classmethod
    def to(cls, project: Path, place: Path, record: Mapping[str, Any]) -> "Move":
        """Builds the move to a known project. The old locations come from `record`."""
        old_place = Path(record["place"]) if record.get("place") else None
        return cls(Path(record.get("working_dir", project)), project, old_place, place.resolve())

    @classmethod
    def found(cls, place: Path, record: Mapping[str, Any], config: Mapping[str, Any]) -> "Move":
        """Builds the move by searching for the project. A moved run belongs to the project that now contains it."""
        old, place = Path(record["working_dir"]), place.resolve()
        if has_stayed(place, record) and old.is_dir():
            return cls.to(old, place, record)
        packages = {name.partition(".")[0] for name in targets(config)}
        paths = [Path(value) for key, value in flatten(config) if is_path_key(key) and isinstance(value, str)]
        needed = [*packages, *(f"{name}.py" for name in packages)]
        needed += [str(path.relative_to(old)) for path in paths if path.is_relative_to(old) and path != old]
        candidates = [*place.parents, old, Path.cwd()]
        holding = (folder for folder in candidates if any(_exists(folder / name) for name in needed))
        is_inside = place.is_relative_to(old) or not place.is_relative_to(Path.cwd())
        return cls.to(next(holding, old if is_inside and old.is_dir() else Path.cwd()), place, record)

    def path(self, value: str, *, is_input: bool = True) -> str:
        """Maps a path in the old project to the current one. An input that was not moved along keeps its old path."""
        if not value.startswith("/"):
            return value
        old = Path(value)
        if self.old_place and self.old_place != self.place and old.resolve().is_relative_to(self.old_place / INPUTS):
            new = self.place / old.resolve().relative_to(self.old_place)
            if _exists(new):
                return str(new)
        if old.is_relative_to(self.old_project) and self.project != self.old_project:
            new = self.project / old.relative_to(self.old_project)
            if not is_input or _exists(new):
                return str(new)
        if is_input and self.old_place and old.is_relative_to(self.old_place.parent):  # Such as an earlier stage.
            new = self.place.parent / old.relative_to(self.old_place.parent)
            if not _exists(old) and _exists(new):
                return str(new)
        return value

    def config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        texts = {key: value for key, value in flatten(config) if isinstance(value, str)}
        moved = {key: self.path(value) for key, value in texts.items() if is_path_key(key)}
        moved |= {key: self.path(value, is_input=False) for key, value in texts.items() if is_folder_key(key)}
        return with_values(config, moved)


def has_stayed(place: Path, record: Mapping[str, Any]) -> bool:
    """Returns whether the folder is where it was created.

    Baton 0.1.0 recorded only the working folder, so a run of that version counts as moved if it lies outside that
    folder.
    """
    if record.get("place"):
        return place.resolve() == Path(record["place"])
    return place.resolve().is_relative_to(record["working_dir"])


def is_copy(place: Path, record: Mapping[str, Any]) -> bool:
    """Returns whether this run or study is a copy of one that still exists.

    Its recorded jobs belong to the original.
    """
    original = Path(record.get("place") or place)
    return original.exists() and not original.samefile(place)


def is_folder_key(key: str) -> bool:
    """Returns whether the key names an output folder."""
    return key.endswith((".dir", "_dir"))


def _exists(path: Path) -> bool:
    """Returns whether the path exists, or is a glob pattern that matches some file."""
    return len(str(path)) < 4096 and (path.exists() or any(glob.iglob(str(path), recursive=True)))  # noqa: PTH207
