"""The cheap description of a reward model or an embedder."""

from dataclasses import dataclass

from components.utils.bounds import PositiveInt


@dataclass(frozen=True)
class RewardModelSpec:
    path: str
    device: str | None = None
    max_tokens: PositiveInt = 4096
    """Per batch."""
    trust_remote_code: bool = False
