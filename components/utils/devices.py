"""Working on a rank's GPU from any thread."""

from contextlib import AbstractContextManager, nullcontext

import torch


def current_device(device: torch.device) -> AbstractContextManager[object]:
    """Make `device` this thread's current one. CUDA keeps that for each thread, and a new thread starts on GPU 0."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def autocast_dtype(tensor: torch.Tensor) -> torch.dtype:
    """The precision in which a matrix product with this tensor is computed here."""
    device = tensor.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype
