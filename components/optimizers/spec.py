"""The optimisers that a config can choose."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Lt

from components.utils.bitsandbytes_import import require_bitsandbytes

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

BLOCK = 256
"""How many values of an 8-bit moment share a scale."""


@dataclass(frozen=True)
class AdamW:
    """AdamW for all weights. A subclass takes over some of the hidden matrices, and leaves the rest to AdamW."""

    def takes(self, shape: Sequence[int]) -> bool:
        """Whether it takes over a hidden matrix, or the stacked matrices of experts, of this shape."""
        return False

    def create(self, weights: Sequence[Tensor], betas: tuple[float, float], eps: float, decay: float) -> Optimizer:
        """The optimiser of the weights that it takes. Its whole state exists from the start, and is zero."""
        raise NotImplementedError

    def state_bytes(self) -> float:
        """For each weight that it takes."""
        return 8

    def check_installed(self) -> None:
        """Raise `ConfigError` if it needs a package that is missing."""


@dataclass(frozen=True)
class AdamW8bit(AdamW):
    """AdamW with both moments quantised to 8 bits, in blocks of 256 (Dettmers et al., 2021, arXiv:2110.02861)."""

    def takes(self, shape: Sequence[int]) -> bool:
        """A row has blocks of its own, so a row of a quarter of a block or less would take more room than before."""
        return math.prod(shape[1:]) > BLOCK // 4

    def create(self, weights: Sequence[Tensor], betas: tuple[float, float], eps: float, decay: float) -> Optimizer:
        from components.optimizers.adamw_8bit import RowwiseAdamW8bit

        return RowwiseAdamW8bit(weights, betas, eps, decay)

    def state_bytes(self) -> float:
        return 2 * (1 + 4 / BLOCK)

    def check_installed(self) -> None:
        require_bitsandbytes("optimizer=adamw_8bit")


@dataclass(frozen=True)
class Muon(AdamW):
    """Muon (Jordan et al., 2024), whose update is the Nesterov momentum made orthogonal.

    The update of an A x B matrix is scaled by 0.2 * sqrt(max(A, B)), so that AdamW's learning rate fits it
    (Liu et al., 2025, arXiv:2502.16982, equation 4).
    """

    momentum: Annotated[float, Ge(0), Lt(1)] = 0.95

    def takes(self, shape: Sequence[int]) -> bool:
        return True

    def create(self, weights: Sequence[Tensor], betas: tuple[float, float], eps: float, decay: float) -> Optimizer:
        from components.optimizers.muon import MatrixwiseMuon

        return MatrixwiseMuon(weights, self.momentum, decay)

    def state_bytes(self) -> float:
        return 4
