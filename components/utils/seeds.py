"""Every random stream is named by what it is for, so none depends on the order or the rank that draws it."""

import hashlib
import random


def derive_seed(*names: int | str) -> int:
    """A 63-bit seed. Hashing keeps neighbours apart, where `seed + index` would make seeds 1 and 2 share samples."""
    digest = hashlib.blake2b(repr(names).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def seed_global_generators(*names: int | str) -> None:
    """Seed Python, NumPy and torch. Baton never draws from these, but users' code does, and should resume exactly."""
    import numpy as np
    import torch

    seed = derive_seed(*names)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
