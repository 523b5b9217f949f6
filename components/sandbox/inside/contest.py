"""The imports and the recursion limit that the harnesses of APPS, TACO and LiveCodeBench give every solution."""

import builtins
import importlib
import sys

_MODULES = ("collections", "typing", "math", "itertools", "functools", "heapq", "bisect", "string", "re", "operator")
_MORE_MODULES = ("copy", "random", "statistics", "datetime", "io", "json", "sys")
_RECURSION_LIMIT = 50_000


def prepare() -> None:
    """Make the usual modules and their names available without an import, and allow deep recursion."""
    modules = {name: importlib.import_module(name) for name in (*_MODULES, *_MORE_MODULES)}
    known = vars(builtins)
    for name, module in modules.items():
        known.setdefault(name, module)
    for module in modules.values():
        for name in getattr(module, "__all__", vars(module)):
            if not name.startswith("_") and name not in ("stdin", "stdout", "stderr", "exit"):
                known.setdefault(name, getattr(module, name))
    sys.setrecursionlimit(_RECURSION_LIMIT)
