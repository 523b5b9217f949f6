"""The config keys of a sandbox."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from components.utils.bounds import Positive, PositiveInt

Backend = Literal["auto", "bubblewrap", "apptainer"]


@dataclass(frozen=True)
class Sandbox:
    """The backend, and the limits for one response."""

    backend: Backend = "auto"
    timeout: Annotated[Positive, Le(3600)] = 5.0
    memory_mb: Annotated[int, Ge(64)] = 1024
    processes: PositiveInt = 16
    disk_mb: PositiveInt = 64
    output_kb: PositiveInt = 1024
    workers: PositiveInt | None = None
    unsandboxed: bool = False
