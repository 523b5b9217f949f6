"""Importing bitsandbytes without its download.

On a CPU with bfloat16 instructions, importing it fetches a kernel from the hub and runs that code. Baton never uses the
kernel. PEFT and transformers import bitsandbytes by themselves if it is installed, so this has to come before them.
"""

import importlib
import importlib.util
import logging
import sys
from typing import Any

from components.utils.optional import require

_FETCHER = "kernels"


def require_bitsandbytes(user: str) -> None:
    require("bitsandbytes", "'rlbaton[bitsandbytes]'", user)


def import_bitsandbytes() -> Any:
    """Return the module, or None if it is not installed."""
    if "bitsandbytes" in sys.modules or importlib.util.find_spec("bitsandbytes") is None:
        return sys.modules.get("bitsandbytes")
    complaints, fetcher = logging.getLogger("bitsandbytes.backends.cpu.ops"), sys.modules.get(_FETCHER)
    sys.modules[_FETCHER] = None  # type: ignore[assignment]  # Importing it now fails, which bitsandbytes allows for.
    complaints.disabled = True
    try:
        return importlib.import_module("bitsandbytes")
    finally:
        complaints.disabled = False
        del sys.modules[_FETCHER]
        if fetcher:
            sys.modules[_FETCHER] = fetcher
