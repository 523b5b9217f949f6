"""Compiling the kernels for this machine's processor, keeping the result, and calling it.

They include none of torch's headers, so they compile in seconds and suit any release of torch.
"""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from components.utils.fast_path import FastPath
from components.utils.notices import notice

SOURCE = Path(__file__).with_name("source")
FLAGS = ("-std=gnu++17", "-O2", "-march=native", "-fopenmp", "-fno-math-errno", "-fPIC", "-fno-gnu-unique")
_DTYPES = (torch.float32, torch.bfloat16)


class Kernels:
    """The compiled functions of `source/`, by their names there."""

    def __init__(self, file: Path) -> None:
        self._library = ctypes.CDLL(str(file))
        self.multiplies_bfloat16 = hasattr(self._library, "mixed_product") and not torch.cpu._is_amx_tile_supported()
        """Whether to use these products in bfloat16. They need AVX-512, and oneDNN is faster with Intel's AMX."""

    def __call__(self, name: str, *arguments: Tensor | float | None) -> int:
        """A tensor is passed as its address, so the caller has to know its strides. None is a null address."""
        result: int = getattr(self._library, name)(*map(_in_c, arguments))
        return result

    def __deepcopy__(self, memo: Any) -> "Kernels":
        return self


def accepts(tensor: Tensor) -> bool:
    """Whether the kernels can read it: a tensor in main memory, and no subclass that only stands for one."""
    return type(tensor) in (Tensor, nn.Parameter) and tensor.is_cpu and tensor.dtype in _DTYPES


def with_strides(states: Tensor) -> tuple[Tensor, int, int]:
    """Return (1, heads, tokens, width) as `Heads` in C++: with the distances between its tokens and its heads."""
    states = states if states.stride(3) == 1 else states.contiguous()
    return states, states.stride(2), states.stride(1)


def kernels_for(device: torch.device, savings: FastPath) -> Kernels | None:
    return load() if savings.cpu_kernels and device.type == "cpu" else None


@functools.cache
def load() -> Kernels | None:
    """Return the kernels, compiled now unless they are in the cache. If that fails, say so once and return None."""
    try:
        return build(FLAGS)
    except (OSError, subprocess.CalledProcessError) as error:
        lines = (getattr(error, "stderr", None) or str(error)).strip().splitlines()
        reason = next((line for line in lines if "error" in line), lines[0])
        notice(f"Baton's CPU kernels cannot be compiled ({reason}), so steps take longer. They need g++ 9 or later.")
        return None


def build(flags: tuple[str, ...]) -> Kernels:
    compiler = [os.environ.get("CXX", "g++"), *flags]
    # Its macros name the compiler and the processor's instructions. Machines of several kinds may share one cache.
    macros = _run([*compiler, "-E", "-dM", "-x", "c++", os.devnull])
    texts = [*flags, *sorted(macros.splitlines()), *(file.read_text() for file in sorted(SOURCE.iterdir()))]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "baton"
    name = f"kernels-{_digest(repr(texts).encode())}"
    for cached in cache.glob(f"{name}-*.so"):
        if cached.stem.endswith(_digest(cached.read_bytes())):  # Loading a torn one would crash the process.
            return Kernels(cached)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "kernels.so"
        includes = "".join(f'#include "{each}"\n' for each in sorted(SOURCE.glob("*.cpp")))
        _run([*compiler, "-shared", "-x", "c++", "-", "-o", str(file)], includes)
        try:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            cached = cache / f"{name}-{_digest(file.read_bytes())}.so"
            draft = Path(shutil.copy(file, cache / Path(folder).name))
            return Kernels(draft.replace(cached))
        except OSError:  # Compute nodes may have a read-only home.
            return Kernels(file)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _run(command: list[str], given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def _in_c(argument: Tensor | float | None) -> Any:
    if type(argument) is int:
        return ctypes.c_int64(argument)
    if isinstance(argument, Tensor):
        return ctypes.c_int64(argument.data_ptr() | (argument.dtype is torch.bfloat16))
    return ctypes.c_int64(0) if argument is None else ctypes.c_double(argument)
