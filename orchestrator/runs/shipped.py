"""Locates the YAML files that come with Baton."""

from pathlib import Path

from components.utils.processes import CODE_ROOT


def shipped(name: str) -> Path:
    """Returns a folder of YAML files, which is beside the packages in a checkout and inside `baton` in a wheel."""
    return CODE_ROOT / name if (CODE_ROOT / "run.py").exists() else CODE_ROOT / "baton" / name
