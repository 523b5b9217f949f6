"""The built-in critics and their value losses."""

from components.critics.losses import ClippedMse, HlGauss
from components.critics.spec import OwnModel, ValueHead

__all__ = ["ClippedMse", "HlGauss", "OwnModel", "ValueHead"]
