"""Where one process stands among a run's ranks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    """How many ranks share this machine."""
    rendezvous: str | None = None
    """Where the ranks meet, as torch's `init_method`: `file://…` or `tcp://…`. None is one process on its own."""
