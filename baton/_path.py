"""Users often have a `components/` of their own beside their script, which would hide Baton's."""

import sys
from pathlib import Path


def prefer_own_packages() -> None:
    """Move any folder that has a package under one of our names to the end of the import path."""
    root = Path(__file__).resolve().parent.parent
    for entry in list(sys.path):
        folder = Path(entry).resolve()
        if folder == root:
            return
        names = ("components", "components.py", "orchestrator", "orchestrator.py")
        if folder.name != "site-packages" and any((folder / name).exists() for name in names):
            sys.path.remove(entry)
            sys.path.append(entry)
