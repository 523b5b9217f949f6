"""Libraries that only some components need."""

import importlib.util

from components.errors import ConfigError


def require(module: str, package: str, user: str) -> None:
    """Raise `ConfigError` if the module is not installed. It is not imported."""
    if importlib.util.find_spec(module) is None:
        raise ConfigError(f"{user} needs {package}. Install it with: pip install {package}")
