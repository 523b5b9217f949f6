"""The `hardware` config: what to run on."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from components.errors import ConfigError
from components.utils.bounds import PositiveInt
from orchestrator.config.build import build, construct


@dataclass(frozen=True)
class Hardware:
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: PositiveInt | None
    strategy: Literal["auto", "ddp", "fsdp"]
    precision: Literal["auto", "bfloat16", "float32"]
    threads: PositiveInt | None
    parallel: PositiveInt | None = None
    offload: bool = False
    replicas: PositiveInt = 1
    context_parallel: PositiveInt = 1

    def __post_init__(self) -> None:
        if self.replicas > 1 and self.strategy == "ddp":
            raise ConfigError(
                "hardware.replicas counts the sharded copies of the model, and under DDP each rank has a whole one. "
                "Set hardware.strategy=fsdp, or hardware.replicas=1."
            )

    def fits_mesh(self, ranks: int) -> bool:
        """Whether the device mesh can be made of so many ranks."""
        return ranks % (self.replicas * self.context_parallel) == 0

    def check_ranks(self, ranks: int) -> None:
        if not self.fits_mesh(ranks):
            step = self.replicas * self.context_parallel
            raise ConfigError(
                f"hardware.replicas={self.replicas} and hardware.context_parallel={self.context_parallel} need a "
                f"multiple of {step} ranks, and this run has {ranks}. Lower them, or change hardware.devices."
            )

    def is_sharded(self, ranks: int) -> bool:
        """Offload is FSDP's too, also on one rank."""
        return self.offload or self.replicas > 1 or (self.strategy == "fsdp" and ranks > 1)

    def shards(self, ranks: int) -> int:
        """Into how many parts each weight is cut."""
        return ranks // self.replicas if self.is_sharded(ranks) else 1

    def reach_server_nodes(self) -> dict[str, list[str]]:
        """The machines that only generate, each with the words that run a command there."""
        return {}

    def gpus(self) -> int:
        """How many of this machine's GPUs may be used."""
        present = 0 if self.accelerator == "cpu" else _visible_gpus()
        if self.accelerator == "gpu" and not present:
            raise ConfigError(
                "A GPU was asked for, but torch finds none on this machine. "
                "Use hardware=cpu, or check `nvidia-smi` and that torch is a CUDA build."
            )
        return present

    def local_ranks(self) -> int:
        """How many processes to start on this machine."""
        gpus = self.gpus()
        if gpus and (self.devices or 0) > gpus:
            raise ConfigError(f"hardware.devices={self.devices}, but this machine shows {gpus} GPUs. Lower it.")
        return self.devices or gpus or max(1 if self.strategy == "auto" else 2, self.replicas * self.context_parallel)


def hardware_of(config: Mapping[str, Any]) -> Hardware:
    """That part of a resolved config alone, which needs none of the user's modules."""
    node = config["hardware"]
    return build(node, "hardware") if "_target_" in node else construct(Hardware, node, "hardware")


def _visible_gpus() -> int:
    has_driver = shutil.which("nvidia-smi") or any(
        Path(f"/dev/{name}").exists() for name in ("nvidiactl", "kfd", "dxg")
    )
    if not has_driver:  # Saves the seconds that importing torch takes.
        return 0
    import torch

    return torch.cuda.device_count()
