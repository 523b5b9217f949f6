"""What a run is expected to take of a machine's memory and disk, part by part."""

from dataclasses import dataclass, field

from components.engines.base import EngineSpec
from orchestrator.planning.machines import Machine

Sizes = dict[str, int]
"""A number of bytes for each named part."""

STATE, GATHERED, ACTIVATIONS = "weights and optimiser", "gathered weights", "activations"
FLOAT32 = 4
"""The bytes of one number."""
_FRAGMENTATION = 0.04
"""The share of a GPU that is left free, since the allocator cannot fill it to the last byte."""


@dataclass(frozen=True)
class Estimate:
    machine: Machine
    resident: Sizes
    """What stays on each rank's device throughout the run."""
    updating: Sizes
    generating: Sizes
    """What generation adds on each rank's device. It never coincides with `updating`, which the update adds."""
    host: Sizes
    """The peak in each node's main memory, without what a rank on the CPU counts as device memory."""
    disk: Sizes
    engine: EngineSpec
    """The engine's spec, with the size of its KV cache filled in."""
    micro_batch_tokens: int
    cached_sequences: float
    """How many sequences of the greatest length the engine's cache has room for."""
    server: Sizes = field(default_factory=dict)
    """What each GPU of a vLLM server holds."""

    @property
    def device_peak(self) -> int:
        return sum(self.resident.values()) + max(sum(self.updating.values()), sum(self.generating.values()))

    @property
    def gpu_peak(self) -> int:
        return self.device_peak if self.machine.gpu_memory else 0

    @property
    def host_peak(self) -> int:
        on_cpu = 0 if self.machine.gpu_memory else self.device_peak * self.machine.ranks_per_node
        return sum(self.host.values()) + on_cpu

    @property
    def fits_gpu(self) -> bool:
        return not self.machine.gpu_memory or self.gpu_peak <= usable(self.machine.gpu_memory)

    @property
    def fits_host(self) -> bool:
        return self.host_peak <= self.machine.host_memory

    @property
    def fits(self) -> bool:
        return self.fits_gpu and self.fits_host and self.cached_sequences >= 1


def usable(gpu_memory: int) -> int:
    return int(gpu_memory * (1 - _FRAGMENTATION))


def largest(*alternatives: Sizes) -> Sizes:
    """Of sets of parts that are never held at the same time, the one that takes the most."""
    return max(alternatives, key=lambda sizes: sum(sizes.values()))
