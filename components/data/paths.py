"""What a data path names: a file, a folder that `datasets` saved, or a pattern that matches shards."""

import difflib
import glob
from pathlib import Path

from components.data.formats.saved_dataset import is_saved_dataset


def shards_of(path: Path) -> list[Path]:
    """The files that a pattern such as `train-*.parquet` matches, by name. Any other path stands for itself."""
    if not _is_pattern(path):
        return [path]
    matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
    return [match for match in matches if match.is_file() or is_saved_dataset(match)]


def missing_file(path: Path) -> str | None:
    """Why there is nothing to read at `path`, with the nearest name that is there. None if there is something."""
    if _is_pattern(path):
        return None if shards_of(path) else f"No file matches {path}."
    if path.is_dir() and not is_saved_dataset(path):
        files = sorted(child.name for child in path.iterdir() if child.is_file())
        pattern = path / f"*{Path(files[-1]).suffix if files else '.jsonl'}"
        listed = f": {', '.join(files[:10])}" if files else ""
        return f"{path} is a folder. Name several files in it, as in '{pattern}', or one{listed}."
    if path.exists():
        return None
    absent = next(part for part in (path, *path.parents) if part.parent.exists())
    siblings = {child.name.lower(): child for child in absent.parent.glob("*")}
    if near := difflib.get_close_matches(absent.name.lower(), siblings, n=1):
        return f"{path} does not exist. Did you mean {siblings[near[0]] / path.relative_to(absent)}?"
    return f"{path} does not exist: there is nothing like {absent.name!r} in {absent.parent.absolute()}."


def _is_pattern(path: Path) -> bool:
    """A file that is really called `results [1].csv` is no pattern."""
    return any(sign in str(path) for sign in "*?[") and not path.exists()
