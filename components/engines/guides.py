"""Guides, which change the logits that a token is drawn from with the help of other models' logits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from torch import Tensor


class LogitGuide(ABC):
    """It runs on every rank, beside the engine. Subclasses are frozen dataclasses."""

    only_masks: ClassVar[bool] = False
    """Whether it only sets logits to -inf. The update then normalises over the same tokens, so the ratio is 1."""

    @property
    @abstractmethod
    def roles(self) -> Sequence[str]:
        """The models that read the same tokens as the policy, whose tokenizer they have to have."""

    @abstractmethod
    def __call__(self, logits: Tensor, others: Sequence[Tensor]) -> Tensor:
        """From the policy's logits and those of `roles`, each (sequences, vocabulary) in float32."""


@dataclass(frozen=True)
class TopSetOf(LogitGuide):
    """Allows the smallest set of a model's likeliest tokens whose mass is above `top_p`, and at least `min_tokens`."""

    role: str
    top_p: float
    min_tokens: int
    only_masks = True

    @property
    def roles(self) -> Sequence[str]:
        return (self.role,)

    def __call__(self, logits: Tensor, others: Sequence[Tensor]) -> Tensor:
        ranked, order = others[0].softmax(dim=1).sort(dim=1, descending=True, stable=True)
        is_dropped = ranked.cumsum(dim=1) - ranked > self.top_p
        is_dropped[:, : self.min_tokens] = False
        return logits.masked_fill(is_dropped.scatter(1, order, is_dropped), float("-inf"))
