"""From the `hardware` config to the devices that this machine really has."""

import ctypes
import os
import platform
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from components.errors import ConfigError, RunError
from components.utils.cores import usable_cores
from orchestrator.config.hardware import Hardware
from orchestrator.trainer.layout import RankLayout

LOADING_ADVICE = "Set model.lora.rank=16 or hardware.offload=true, or use more GPUs under hardware=fsdp."
UPDATING_ADVICE = (
    "Lower batch.max_tokens, which never changes the result. If that is not enough, set "
    "model.gradient_checkpointing=true, model.lora.rank=16 or hardware=fsdp."
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def claim_device(hardware: Hardware, layout: RankLayout) -> torch.device:
    """This rank's device, and its share of the cores."""
    if hardware.threads or "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(hardware.threads or max(1, usable_cores() // layout.local_size))
    if not hardware.gpus():
        # oneDNN keeps a kernel for each of the last 1,024 matrix shapes, and ours change with every micro-batch.
        # Left at that, the process grows by a gigabyte.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "96")
        os.environ.setdefault("LRU_CACHE_CAPACITY", "96")
        _keep_freed_memory()
        return torch.device("cpu")
    # A scheduler may show each rank only its own GPU.
    device = torch.device("cuda", layout.local_rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    # cuDNN's attention builds a plan for each new shape, which takes far longer than it saves: ours always change.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def _keep_freed_memory() -> None:
    """Otherwise glibc hands each micro-batch's activations back to the kernel, which clears them for the next one."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # The most that it takes.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def release_freed_memory() -> None:
    """Hand back the gaps that loading has left in the heap. They are too small to be used again, and add up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    native = has_bfloat16(device)
    if precision == "bfloat16" and not native:
        raise ConfigError(
            f"{device_name(device)} has no bfloat16 instructions, and emulating them is far slower than float32. "
            "Set hardware.precision=auto."
        )
    return torch.bfloat16 if native and precision != "float32" else torch.float32


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU ({platform.machine()})"


def peak_memory_gb(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


@contextmanager
def out_of_memory_advice(doing: str, advice: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise RunError(f"Out of memory while {doing}. {advice}") from None
        raise
