"""The config groups and their choices: Baton's own and those in the user's `--config-dir`."""

import os
from collections.abc import Sequence
from pathlib import Path

from orchestrator.runs.shipped import shipped as shipped

FROZEN = Path(".configs", "shipped")
"""Below the folder of a grid, a study or a recipe: its copy of the presets, as they were when it began."""


def presets(config_dirs: Sequence[Path]) -> Path:
    """The folder of Baton's own presets. A frozen copy among the `config_dirs` takes the place of today's."""
    return next((folder for folder in config_dirs if folder.match(str(FROZEN))), shipped("conf"))


def user_dir() -> Path:
    """Holds `site/slurm.yaml`, for those who have no checkout to keep it in."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config").absolute() / "baton"


def groups(config_dirs: Sequence[Path] = ()) -> dict[str, dict[str, Path]]:
    """Each group, such as `algo/loss`, with the file of each choice."""
    found: dict[str, dict[str, Path]] = {}
    own = presets(config_dirs)
    for root in (*(folder for folder in (shipped("conf"), *reversed(config_dirs)) if folder != own), own):
        for file in sorted(root.glob("*/**/*.yaml")):
            if not file.name.startswith("_"):
                found.setdefault(file.parent.relative_to(root).as_posix(), {})[file.stem] = file
    return dict(sorted(found.items()))


def describe(file: Path) -> str:
    """A choice's first comment line."""
    for line in file.read_text(encoding="utf-8", errors="replace").splitlines():
        if line.startswith("#") and "@package" not in line:
            return line.lstrip("# ")
        if line and not line.startswith("#"):
            break
    return ""
