"""Describes the machine that a run is planned for: this one, or one with a named GPU."""

from dataclasses import dataclass, replace
from pathlib import Path

import psutil

GB = 10**9
_CGROUP_ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Gpu:
    name: str
    memory_gb: float
    """The memory that CUDA reports, in units of 10⁹ bytes."""
    host_gb: float
    """The main memory for each GPU in a usual node."""
    teraflops: float
    """The peak speed of dense matrix products in the compute precision."""
    terabytes_per_second: float
    has_bfloat16: bool = True


GPUS = {
    "h100": Gpu("H100", 85.5, 250, 989, 3.35),
    "h200": Gpu("H200", 150.1, 250, 989, 4.8),
    "b200": Gpu("B200", 191.5, 250, 2250, 8.0),
    "a100": Gpu("A100 80 GB", 85.1, 125, 312, 2.0),
    "a100-40gb": Gpu("A100 40 GB", 42.4, 125, 312, 1.55),
    "l40s": Gpu("L40S", 47.7, 125, 362, 0.86),
    "a6000": Gpu("RTX A6000", 51.0, 64, 155, 0.77),
    "a10": Gpu("A10", 23.7, 64, 125, 0.6),
    "l4": Gpu("L4", 23.6, 48, 121, 0.3),
    "rtx5090": Gpu("RTX 5090", 33.7, 64, 209, 1.79),
    "rtx4090": Gpu("RTX 4090", 25.4, 64, 165, 1.0),
    "rtx3090": Gpu("RTX 3090", 25.4, 64, 71, 0.94),
    "v100": Gpu("V100 32 GB", 34.1, 64, 15.7, 0.9, has_bfloat16=False),
    "t4": Gpu("T4", 15.8, 32, 8.1, 0.32, has_bfloat16=False),
}


@dataclass(frozen=True)
class Machine:
    """A run's nodes, which are all alike. Sizes are in bytes."""

    gpu_memory: int | None
    """The memory of one GPU, or None if the run computes on the CPU."""
    host_memory: int
    has_bfloat16: bool
    ranks_per_node: int = 1
    nodes: int = 1

    @property
    def ranks(self) -> int:
        return self.ranks_per_node * self.nodes

    @property
    def device_type(self) -> str:
        return "cpu" if self.gpu_memory is None else "cuda"

    def with_ranks(self, ranks_per_node: int, nodes: int) -> "Machine":
        """Returns the machine with this many ranks. Main memory is assumed to grow with the GPUs per node."""
        growth = max(1, ranks_per_node / self.ranks_per_node) if self.gpu_memory else 1
        return replace(self, ranks_per_node=ranks_per_node, nodes=nodes, host_memory=int(self.host_memory * growth))


def host_memory() -> int:
    """Returns this machine's main memory in bytes, or the lower limit of this process's cgroup."""
    limits = [psutil.virtual_memory().total]
    membership = Path("/proc/self/cgroup")
    if not membership.exists():
        return limits[0]
    for line in membership.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):  # Versions 2 and 1.
            own = _CGROUP_ROOT / controllers / group.lstrip("/")
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            files = [folder / name for folder in (own, *own.parents) if folder.is_relative_to(_CGROUP_ROOT)]
            texts = [file.read_text().strip() for file in files if file.exists()]
            limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)
