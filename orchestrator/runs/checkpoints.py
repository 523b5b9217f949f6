"""A run's checkpoints on disk: each appears whole or not at all, and only then is an older one deleted."""

import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from components.errors import RunError
from orchestrator.console import warn
from orchestrator.runs.files import flush_to_disk, writing_to
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.formats import MANIFEST, NewerFormat, read_record, write_record

_BLOCK = 1 << 20
_READERS = 8


class Checkpoints:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.root = folder.path / "checkpoints"

    def create(self, elsewhere: str | None) -> None:
        """Checkpoints on another disk get a folder of their own there, and a link to it in the run folder."""
        if self.root.is_symlink() and not self.root.exists():
            raise RunError(f"This run's checkpoints are in {self.root.readlink()}, which is gone. Mount or restore it.")
        if self.root.exists() and not any(self.root.iterdir()):  # A run that never saved may have been set anew.
            self.root.resolve().rmdir()
            self.root.unlink(missing_ok=True)
        if elsewhere and not self.root.exists():
            Path(elsewhere).mkdir(parents=True, exist_ok=True)
            self.root.symlink_to(tempfile.mkdtemp(prefix=f"{self._folder.path.name}-", dir=elsewhere))
        self.root.mkdir(exist_ok=True)

    def path(self, step: int) -> Path:
        return self.root / f"step_{step:06d}"

    def steps(self) -> list[int]:
        names = (path.name.removeprefix("step_") for path in self.root.glob("step_*"))
        return sorted(int(name) for name in names if name.isdecimal())

    def recover(self) -> int | None:
        """Clear away what a kill left, and return the step of the last whole checkpoint."""
        for leftover in self.root.glob(".*.partial"):
            shutil.rmtree(leftover)
        steps = self.steps()
        whole = next((step for step in reversed(steps) if is_whole(self.path(step))), None)
        if steps and whole is None:
            raise RunError(f"Every checkpoint in {self.root} is damaged. Restore one, or delete them to start again.")
        for step in steps:
            if whole is not None and step > whole:
                aside = Path(tempfile.mkdtemp(prefix=f"damaged_{step}_", dir=self.root))
                self.path(step).replace(aside)
                warn(f"The checkpoint of step {step} is damaged and was moved to {aside}. Step {whole} is used.")
        return whole

    @contextmanager
    def writing(self, step: int, known: Mapping[str, int]) -> Iterator[Path]:
        """`known` may gain the checksums of files that other machines write, which then are not read from here."""
        with appearing_whole(self.path(step)) as draft:
            yield draft
            sizes = {str(file.relative_to(draft)): file.stat().st_size for file in draft.rglob("*") if file.is_file()}
            sums = {**known, **checksums(draft, sizes.keys() - known.keys())}
            write_record(draft / MANIFEST, {"step": step, "sizes": sizes, "crc32": sums})

    def keep_only(self, steps: Collection[int]) -> None:
        for step in self.steps():
            if step not in steps:
                remove_whole(self.path(step))


@contextmanager
def appearing_whole(folder: Path) -> Iterator[Path]:
    """A draft folder that takes the name `folder` once it is complete and on disk."""
    draft = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with writing_to(folder):
            draft.mkdir(parents=True)
            yield draft
            for path in (*draft.rglob("*"), draft):
                flush_to_disk(path)
            draft.replace(folder)
            flush_to_disk(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def remove_whole(folder: Path) -> None:
    """Renamed first, so that a kill cannot leave a part of it under its name."""
    if folder.exists():
        doomed = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(folder.replace(doomed))


def is_whole(checkpoint: Path) -> bool:
    try:
        record = read_record(checkpoint / MANIFEST)
        sizes = {name: (checkpoint / name).stat().st_size for name in record["sizes"]}
        return bool(sizes == record["sizes"] and checksums(checkpoint, sizes) == record["crc32"])
    except NewerFormat:
        raise
    except (FileNotFoundError, KeyError, RunError):
        return False


def checksums(folder: Path, names: Iterable[str]) -> dict[str, int]:
    ordered = sorted(names)
    with ThreadPoolExecutor(_READERS) as pool:
        return dict(zip(ordered, pool.map(_crc32, (folder / name for name in ordered)), strict=True))


def _crc32(file: Path) -> int:
    value = 0
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK):
            value = zlib.crc32(block, value)
    return value
