"""Which weights a policy started from. An adapter or a KL term is silently wrong on any others."""

import hashlib
from pathlib import Path

import torch
from torch import nn

from components.errors import RunError

_FILE = "started_from.txt"
_VALUES_PER_WEIGHT = 4096


def fingerprint(model: nn.Module) -> str:
    """A hash of some of every weight, which is the same whether it was loaded in float32 or in bfloat16."""
    digest = hashlib.blake2b(digest_size=16)
    for weight in model.parameters():
        sample = weight.detach().flatten()[:: max(1, weight.numel() // _VALUES_PER_WEIGHT)]
        digest.update(sample.to(torch.bfloat16).float().numpy().tobytes())
    return digest.hexdigest()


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
