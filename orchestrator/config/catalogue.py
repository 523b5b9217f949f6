"""Lists the config groups and their choices: Baton's own presets and those in the user's config folders."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from orchestrator.runs.shipped import shipped as shipped

Groups = Mapping[str, Mapping[str, Path]]
"""By group, such as `algo/loss`, the file of each choice."""

FROZEN = Path(".configs", "shipped")
"""Below the folder of a grid, a study or a recipe: its copy of the presets, as they were when it began."""

COMPONENT_GROUPS = frozenset(
    {"model", "data", "reward", "verifier", "shaper", "filter", "env", "curriculum", "guidance", "rollout", "algo"}
    | {"decoder", "engine", "optimizer", "hardware", "site", "callbacks", "logger"}
)
"""The groups that Baton's root config chooses from. Any other, such as `experiment`, is the user's own."""


def is_component(path: str) -> bool:
    """Whether a group, or a config such as `algo/loss/gspo`, belongs to one of Baton's groups."""
    return top_group(path) in COMPONENT_GROUPS


def top_group(path: str) -> str:
    return path.partition("@")[0].partition("/")[0]


def presets(config_dirs: Sequence[Path]) -> Path:
    """The folder of Baton's own presets. A frozen copy among the `config_dirs` takes the place of today's."""
    return next((folder for folder in config_dirs if folder.match(str(FROZEN))), shipped("conf"))


def user_dir() -> Path:
    """The folder that holds `site/slurm.yaml` for all of a user's projects."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config").absolute() / "baton"


def groups(config_dirs: Sequence[Path] = ()) -> dict[str, dict[str, Path]]:
    """Every group with its choices. Where two folders have the same choice, Baton's wins, and then the earlier one."""
    found: dict[str, dict[str, Path]] = {}
    own = presets(config_dirs)
    others = [folder for folder in (shipped("conf"), *reversed(config_dirs)) if folder != own]
    for root in (*others, own):
        for group, folder, names in _group_folders(root):
            found.setdefault(group, {}).update({name.removesuffix(".yaml"): folder / name for name in names})
    return dict(sorted(found.items()))


def _group_folders(root: Path) -> Iterator[tuple[str, Path, list[str]]]:
    """Each folder below the root that holds choices: its group, its path and the names of the files."""
    for top in root.glob("[!.]*/"):
        for folder, _, files in os.walk(top):
            if names := sorted(name for name in files if name.endswith(".yaml") and not name.startswith("_")):
                yield Path(folder).relative_to(root).as_posix(), Path(folder), names


def choices_in(group: str, groups: Groups) -> dict[str, Path]:
    """A group's choices. In a user's own group, a file in a subfolder is a choice too: `experiment=paper/table1`."""
    found = dict(groups.get(group, {}))
    for name, files in groups.items():
        if name.startswith(f"{group}/") and not is_component(group):
            found |= {f"{name.removeprefix(f'{group}/')}/{choice}": file for choice, file in files.items()}
    return found


def describe(file: Path) -> str:
    """A choice's first comment line."""
    for line in file.read_text(encoding="utf-8", errors="replace").splitlines():
        if line.startswith("#") and "@package" not in line:
            return line.lstrip("# ")
        if line and not line.startswith("#"):
            break
    return ""
