"""A run's checkpoints on disk: each appears whole or not at all, and only then is an older one deleted."""

import re
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from components.errors import RunError
from orchestrator.console import warn
from orchestrator.runs.files import flush_to_disk, link_weights, write_atomically, writing_to
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.formats import MANIFEST, NewerFormat, read_record, write_record

_BLOCK = 1 << 20
_READERS = 8
_OWNER = ".owner"
_NAME = re.compile(r"step_(\d+)(?:_after_update_(\d+))?")


class Position(NamedTuple):
    """How far a run had come at a checkpoint."""

    step: int
    """The last step that was complete."""
    updates: int = 0
    """How many optimiser steps the next one had taken, where the run was stopped between two of them."""

    @classmethod
    def named(cls, name: str) -> "Position | None":
        if not (found := _NAME.fullmatch(name)):
            return None
        return cls(int(found[1]) - 1, int(found[2])) if found[2] else cls(int(found[1]))

    @property
    def last_step_begun(self) -> int:
        return self.step + bool(self.updates)

    @property
    def name(self) -> str:
        return f"step_{self.last_step_begun:06d}" + (f"_after_update_{self.updates}" if self.updates else "")

    def __str__(self) -> str:
        return f"step {self.last_step_begun}" + (f" up to its update {self.updates}" if self.updates else "")


class Checkpoints:
    """Under `checkpoint.dir`, the run folder holds only a link, which a copy of the folder shares with the original.

    So the linked folder names the one run folder that may write there, and each checkpoint the attempt that wrote it.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.root = folder.path / "checkpoints"

    def create(self, elsewhere: str | None) -> None:
        """Checkpoints on another disk get a folder of their own there, and a link to it in the run folder."""
        if self.root.is_symlink() and not self.root.exists():
            raise RunError(f"This run's checkpoints are in {self.root.readlink()}, which is gone. Mount or restore it.")
        if self.root.exists() and not any(path.name != _OWNER for path in self.root.iterdir()):
            self.delete_all()  # A run that never saved may have been set anew.
        if self.root.is_symlink() and not (self._is_owner() and self.positions() == self._all_positions()):
            self._separate(Path(elsewhere) if elsewhere else self.root.resolve().parent)
        elif elsewhere and not self.root.exists():
            self._link_to(self._new_home(Path(elsewhere)))
        self.root.mkdir(exist_ok=True)
        if self.root.is_symlink():
            writers = filter(None, map(self._writer_of, self.positions()))
            self._folder.update(checkpoint_writers=[*dict.fromkeys(writers), uuid.uuid4().hex[:12]])

    def follow(self, elsewhere: str | None) -> bool:
        """Whether `elsewhere` holds the linked folder. If that was moved or copied there, the link is redirected."""
        if not (elsewhere and self.root.is_symlink()):
            return False
        moved = Path(elsewhere, self.root.readlink().name)
        if moved.is_dir() and moved.resolve() != self.root.resolve():
            self._link_to(moved)
        return moved.is_dir()

    def delete_all(self) -> None:
        if not self.root.is_symlink():
            return remove_whole(self.root)
        if self._is_owner():
            shutil.rmtree(self.root.resolve(), ignore_errors=True)
        return self.root.unlink()

    def path(self, step: int, updates: int = 0) -> Path:
        return self.root / Position(step, updates).name

    def steps(self) -> list[int]:
        """The steps at whose end this run has a checkpoint."""
        return [position.step for position in self.positions() if not position.updates]

    def positions(self) -> list[Position]:
        """Of this run's own checkpoints, in order."""
        positions = self._all_positions()
        if not self.root.is_symlink():
            return positions
        if self._folder.exists() and (writers := self._folder.record().get("checkpoint_writers")):
            positions = [each for each in positions if self._writer_of(each) in (None, *writers)]
        if not self._is_owner():  # The folder may have been copied while the same attempt went on in the original.
            reached = max((line["step"] for line in self._folder.metrics()), default=0)
            positions = [each for each in positions if each.step <= reached]
        return positions

    def _all_positions(self) -> list[Position]:
        return sorted(filter(None, (Position.named(path.name) for path in self.root.glob("step_*"))))

    def _writer_of(self, position: Position) -> str | None:
        try:
            return read_record(self.path(*position) / MANIFEST).get("writer")
        except (OSError, RunError):
            return None  # `recover` deals with a damaged one.

    def _identity(self) -> str:
        """A folder keeps its inode when it is renamed, and a copy gets another."""
        return str(self._folder.path.stat().st_ino)

    def _is_owner(self) -> bool:
        return (self.root / _OWNER).is_file() and (self.root / _OWNER).read_text() == self._identity()

    def _new_home(self, parent: Path) -> Path:
        with writing_to(parent):
            parent.mkdir(parents=True, exist_ok=True)
            home = Path(tempfile.mkdtemp(prefix=f"{self._folder.path.name}-", dir=parent))
        write_atomically(home / _OWNER, self._identity())
        return home

    def _link_to(self, home: Path) -> None:
        draft = self.root.with_name(".checkpoints.partial")
        with writing_to(self.root):
            draft.unlink(missing_ok=True)
            draft.symlink_to(home)
            draft.replace(self.root)

    def _separate(self, parent: Path) -> None:
        """Take this run's checkpoints along to a folder of its own, and leave the shared one as it is."""
        shared, positions = self.root.resolve(), self.positions()
        home = self._new_home(parent)
        for position in positions:
            with appearing_whole(home / position.name) as draft:
                shutil.copytree(self.path(*position), draft, dirs_exist_ok=True, copy_function=link_weights)
        self._link_to(home)
        if not positions:
            warn(f"{shared} holds only checkpoints that another copy of this run has written, so none is used.")
        warn(f"This run's checkpoints are now in {home}. Delete {shared} unless another copy of the run uses it.")

    def recover(self) -> Path | None:
        """Clear away what a kill left, and return the last checkpoint that is whole."""
        for leftover in self.root.glob(".*.partial"):
            shutil.rmtree(leftover)
        if not (positions := self.positions()):
            return None
        if not (whole := next((each for each in reversed(positions) if is_whole(self.path(*each))), None)):
            raise RunError(f"Every checkpoint in {self.root} is damaged. Restore one, or delete them to start again.")
        for position in positions:
            if position > whole:
                aside = Path(tempfile.mkdtemp(prefix=f"damaged_{position.last_step_begun}_", dir=self.root))
                self.path(*position).replace(aside)
                warn(f"The checkpoint of {position} is damaged and was moved to {aside}. That of {whole} is used.")
        return self.path(*whole)

    @contextmanager
    def writing(self, position: Position, known: Mapping[str, int]) -> Iterator[Path]:
        """`known` may gain the checksums of files that other machines write, which then are not read from here."""
        with appearing_whole(self.path(*position)) as draft:
            yield draft
            sizes = {str(file.relative_to(draft)): file.stat().st_size for file in draft.rglob("*") if file.is_file()}
            sums = {**known, **checksums(draft, sizes.keys() - known.keys())}
            writers = self._folder.record().get("checkpoint_writers") if self.root.is_symlink() else None
            writer = {"writer": writers[-1]} if writers else {}
            write_record(draft / MANIFEST, position._asdict() | {"sizes": sizes, "crc32": sums} | writer)

    def keep_only(self, positions: Collection[Position]) -> None:
        for position in self.positions():
            if position not in positions:
                remove_whole(self.path(*position))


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
                if path.suffix == ".safetensors" and path.stat().st_nlink == 1:  # That library ignores the umask.
                    with suppress(PermissionError):  # Some file systems have no modes.
                        path.chmod(draft.stat().st_mode & 0o666)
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
