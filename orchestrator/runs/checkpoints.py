"""A run's checkpoints on disk: each appears whole or not at all, and only then is an older one deleted."""

import shutil
import tempfile
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from components.errors import RunError
from orchestrator.console import warn
from orchestrator.runs.files import flush_to_disk, link_weights, write_atomically, writing_to
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.formats import MANIFEST, NewerFormat, read_record, write_record

_BLOCK = 1 << 20
_READERS = 8
_OWNER = ".owner"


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
        if self.root.is_symlink() and not (self._is_owner() and self.steps() == self._all_steps()):
            self._separate(Path(elsewhere) if elsewhere else self.root.resolve().parent)
        elif elsewhere and not self.root.exists():
            self._link_to(self._new_home(Path(elsewhere)))
        self.root.mkdir(exist_ok=True)
        if self.root.is_symlink():
            writers = filter(None, map(self._writer_of, self.steps()))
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

    def path(self, step: int) -> Path:
        return self.root / f"step_{step:06d}"

    def steps(self) -> list[int]:
        """Of this run's own checkpoints."""
        steps = self._all_steps()
        if not self.root.is_symlink():
            return steps
        if self._folder.exists() and (writers := self._folder.record().get("checkpoint_writers")):
            steps = [step for step in steps if self._writer_of(step) in (None, *writers)]
        if not self._is_owner():  # The folder may have been copied while the same attempt went on in the original.
            reached = max((line["step"] for line in self._folder.metrics()), default=0)
            steps = [step for step in steps if step <= reached]
        return steps

    def _all_steps(self) -> list[int]:
        names = (path.name.removeprefix("step_") for path in self.root.glob("step_*"))
        return sorted(int(name) for name in names if name.isdecimal())

    def _writer_of(self, step: int) -> str | None:
        try:
            return read_record(self.path(step) / MANIFEST).get("writer")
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
        shared, steps = self.root.resolve(), self.steps()
        home = self._new_home(parent)
        for step in steps:
            with appearing_whole(home / self.path(step).name) as draft:
                shutil.copytree(self.path(step), draft, dirs_exist_ok=True, copy_function=link_weights)
        self._link_to(home)
        if not steps:
            warn(f"{shared} holds only checkpoints that another copy of this run has written, so none is used.")
        warn(f"This run's checkpoints are now in {home}. Delete {shared} unless another copy of the run uses it.")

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
            writers = self._folder.record().get("checkpoint_writers") if self.root.is_symlink() else None
            writer = {"writer": writers[-1]} if writers else {}
            write_record(draft / MANIFEST, {"step": step, "sizes": sizes, "crc32": sums} | writer)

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
