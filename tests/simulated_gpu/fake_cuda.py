"""CUDA tensors without data or a device. An operation that mixes them with tensors of the CPU fails, as on a GPU."""

import contextlib
import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import torch
from torch._subclasses import fake_tensor

from tests.simulated_gpu.machine import H100, cuda_api

GPU = torch.device("cuda", 0)
_GUARD = """
#include <c10/core/impl/DeviceGuardImplInterface.h>
C10_REGISTER_GUARD_IMPL(CUDA, c10::impl::NoOpDeviceGuardImpl<c10::DeviceType::CUDA>);
"""


@contextlib.contextmanager
def fake_cuda():
    """For a process of its own: the device guard stays."""
    _register_device_guard()
    with (
        cuda_api(),
        mock.patch.object(torch.cuda, "_lazy_init", lambda: None),
        mock.patch.object(torch.cuda, "_get_device_properties", lambda device: H100, create=True),
        mock.patch.object(fake_tensor, "init_gpu_context", lambda device: None),
        mock.patch.object(fake_tensor.FakeTensorMode, "avoid_device_init", True),
        fake_tensor.FakeTensorMode(allow_non_fake_inputs=True) as mode,
    ):
        yield mode


@functools.cache
def _register_device_guard():
    """Indexing switches to the tensor's device, and a CPU build of torch has no code for that."""
    root = Path(torch.__file__).parent
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "guard.so")
        compiler = ["g++", "-std=c++20", "-shared", "-fPIC", "-x", "c++", "-", f"-I{root / 'include'}", "-o", library]
        subprocess.run([*compiler, f"-L{root / 'lib'}", "-lc10"], input=_GUARD, text=True, check=True)
        ctypes.CDLL(str(library))
