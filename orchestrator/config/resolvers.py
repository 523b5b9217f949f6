"""The OmegaConf resolvers that configs may use."""

from typing import Any

from omegaconf import OmegaConf


def register() -> None:
    """`${if:CONDITION,A,B}` is A, unless the condition is false, 0 or null."""
    OmegaConf.register_new_resolver("if", _if, replace=True)


def _if(condition: Any, then: Any, otherwise: Any) -> Any:
    return then if condition else otherwise
