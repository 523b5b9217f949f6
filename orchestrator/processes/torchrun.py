"""Running under `torchrun`, which starts the same command once for each rank.

Rank 0 prepares the run folder as usual, and tells the others where it is through torchrun's store. That store takes no
secret, so it carries nothing else: the ranks meet through a private file in the folder.
"""

import functools
import itertools
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from components.errors import ConfigError, RunError
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer.layout import RankLayout, stay_on_loopback

_runs = itertools.count()
"""Numbers the runs of a script that starts several, alike on every rank."""
_REFUSED = "refused"


def is_active() -> bool:
    """Whether torchrun has started this process as one of several."""
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def is_other_rank() -> bool:
    return is_active() and os.environ["RANK"] != "0"


def refuse(what: str) -> None:
    if is_active():
        raise ConfigError(f"torchrun starts the ranks of one run. Leave it out for {what}.")


def invite(folder: RunFolder) -> RankLayout:
    """On rank 0: have the other ranks join the run in that folder."""
    rendezvous = folder.private_folder() / f"attempt-{uuid.uuid4().hex}"
    _store().set(f"run {next(_runs)}", f"{rendezvous.name} {folder.path.absolute()}")
    return _layout(folder, rendezvous)


def excuse(folder: RunFolder) -> None:
    """On rank 0: tell the other ranks that the run in that folder has nothing left to do."""
    if is_active():
        _store().set(f"run {next(_runs)}", f" {folder.path.absolute()}")


@contextmanager
def ending_together() -> Iterator[None]:
    """Around one run of a script that goes on afterwards. No rank leaves the block before rank 0 has.

    If rank 0 leaves it without having started a run, the other ranks hear of that and wait no longer.
    """
    global _runs
    if not is_active():
        yield
        return
    number = next(_runs)
    _runs = itertools.count(number)
    try:
        yield
    finally:
        _runs = itertools.count(number + 1)
        if not is_other_rank():
            _store().compare_set(f"run {number}", "", _REFUSED)
            _store().set(f"end {number}", "")
    _store().wait([f"end {number}"])


def wait_for_invitation() -> tuple[RunFolder, RankLayout | None]:
    """On another rank: the run's folder, and this rank's place in it if there is work."""
    name, _, path = _store().get(f"run {next(_runs)}").decode().partition(" ")
    if name == _REFUSED:
        raise RunError("Rank 0 could not start the run. Its own error says why.")
    folder = RunFolder(Path(path))
    if not folder.exists():
        raise RunError(f"Rank {os.environ['RANK']} cannot see {path}. All nodes need a file system in common.")
    if not name:
        return folder, None
    rendezvous = folder.path / ".ranks" / Path(name).name
    if rendezvous.parent.stat().st_uid != os.getuid():  # Its config names code that this rank would run.
        raise RunError(f"torchrun's store names {path} as the run's folder, which belongs to another user.")
    return folder, _layout(folder, rendezvous)


def _layout(folder: RunFolder, rendezvous: Path) -> RankLayout:
    numbers = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"))
    rank, size, local_rank, local_size = numbers
    if size == local_size:
        stay_on_loopback(folder.config())
    return RankLayout(rank, size, local_rank, local_size, rendezvous.absolute().as_uri())


@functools.cache
def _store() -> Any:
    from datetime import timedelta

    import torch.distributed as dist

    store, _, _ = next(dist.rendezvous("env://", timeout=timedelta(days=1)))
    return dist.PrefixStore(f"baton/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
