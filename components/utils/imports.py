"""Importing the modules that bring torch and transformers with them."""

import gc
import importlib
from types import ModuleType


def import_heavy(module: str) -> ModuleType:
    """Import it with the garbage collector paused, which would take a tenth of the time and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        if was_enabled:
            gc.enable()
