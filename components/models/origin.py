"""Which weights a policy started from. An adapter or a KL term is silently wrong on any others."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from components.errors import RunError
from components.models.deferred import ONLY_SHARD, Shard, values_of
from components.models.sharding import rows_of_shard

_FILE = "started_from.txt"
_VALUES_PER_WEIGHT = 4096


def fingerprint(model: nn.Module, shard: Shard | None = None) -> str:
    """A hash of some of every weight, which is the same whether it was loaded in float32 or in bfloat16.

    With a `shard`, each rank looks only at its own rows of the weights, and all ranks have to call this.
    """
    shard, read = shard or ONLY_SHARD, values_of(model)
    samples = [_sample(weight, read, shard) for weight in model.parameters()]
    digest = hashlib.blake2b(digest_size=16)
    for parts in zip(*shard.gather(samples), strict=True):
        digest.update(np.concatenate(parts).tobytes())
    return digest.hexdigest()


def _sample(weight: Tensor, read: Callable[[Tensor, slice], Tensor], shard: Shard) -> np.ndarray:
    """Of evenly spaced values of the whole weight, those that lie in the shard's rows."""
    rows = rows_of_shard(len(weight) if weight.ndim else 1, shard.index, shard.count)
    if not rows:
        return np.zeros(0, np.float32)
    values = read(weight, slice(rows.start, rows.stop)) if weight.ndim else weight
    spacing, before = max(1, weight.numel() // _VALUES_PER_WEIGHT), rows.start * weight.shape[1:].numel()
    return values.detach().flatten()[-before % spacing :: spacing].to(torch.bfloat16).float().numpy()


def write(folder: Path, origin: str) -> None:
    (folder / _FILE).write_text(origin)


def read(folder: Path) -> str | None:
    """Return the fingerprint of the base that a saved model started from, or None if Baton did not save it."""
    return (folder / _FILE).read_text() if (folder / _FILE).exists() else None


def require(expected: str | None, found: str, source: str) -> None:
    if expected not in (None, found):
        raise RunError(
            f"{source} does not hold the weights that this training started from any more. Put those back; for a hub "
            "model, the Hugging Face cache may still have the revision."
        )
