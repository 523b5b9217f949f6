"""Working on a rank's GPU from any thread."""

from contextlib import AbstractContextManager, nullcontext

import torch


def current_device(device: torch.device) -> AbstractContextManager[object]:
    """Make `device` this thread's current one. CUDA keeps that for each thread, and a new thread starts on GPU 0."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()
