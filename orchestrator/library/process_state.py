"""Gives a run the same start in any process, and gives the caller's process back as it was."""

import ctypes
import gc
import os
import platform
import random
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from components.utils.event_loop import pause_shared_loop
from components.utils.seeds import seed_global_generators

_M_TRIM_THRESHOLD, _USUAL_TRIM_THRESHOLD = -1, 64 << 20


@contextmanager
def restoring_interpreter() -> Iterator[None]:
    """Restores the variables, the working folder, the import path, hooks and signal handlers. It imports nothing."""
    variables, folder, import_path = dict(os.environ), Path.cwd(), list(sys.path)
    excepthook, trace = sys.excepthook, sys.gettrace()
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()} if is_main else {}
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        yield
    finally:
        pause_shared_loop()
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)
        sys.excepthook, sys.path[:] = excepthook, import_path
        if sys.gettrace() is not trace:
            sys.settrace(trace)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update({name: value for name, value in variables.items() if os.environ.get(name) != value})
        with suppress(OSError):
            os.chdir(folder)


@contextmanager
def isolating_libraries() -> Iterator[None]:
    """Inside the block torch and the global random generators are as in a new process, and afterwards as before."""
    import huggingface_hub.constants as hub
    import numpy as np
    import torch
    from transformers.utils import logging as transformers_logging

    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_initialized():
            restore.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            restore.callback(torch.cuda.set_device, torch.cuda.current_device())
        seed_global_generators("start")

        restore.callback(torch.set_num_threads, torch.get_num_threads())
        restore.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            restore.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")
        if torch.get_default_device().type != "cpu":
            restore.enter_context(torch.device("cpu"))
        restore.enter_context(torch.inference_mode(False))
        restore.enter_context(torch.enable_grad())

        # The hub reads its variable only when it is imported, which may have been before this call.
        restore.callback(setattr, hub, "HF_HUB_DISABLE_TELEMETRY", hub.HF_HUB_DISABLE_TELEMETRY)
        hub.HF_HUB_DISABLE_TELEMETRY = os.environ.get("HF_HUB_DISABLE_TELEMETRY", "").upper() not in ("0", "FALSE")
        restore.callback(transformers_logging.set_verbosity, transformers_logging.get_verbosity())
        if transformers_logging.is_progress_bar_enabled():
            restore.callback(transformers_logging.enable_progress_bar)
        yield


def release_memory() -> None:
    """Gives back what the run's models took. They are in reference cycles, and the allocators keep freed memory."""
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _USUAL_TRIM_THRESHOLD)
        libc.malloc_trim(0)
