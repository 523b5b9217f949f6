"""Where the YAML files that come with Baton lie."""

from pathlib import Path

from components.utils.processes import CODE_ROOT


def shipped(name: str) -> Path:
    """A folder of YAML files: beside the packages in a checkout, inside `baton` in a wheel."""
    return CODE_ROOT / name if (CODE_ROOT / "run.py").exists() else CODE_ROOT / "baton" / name
