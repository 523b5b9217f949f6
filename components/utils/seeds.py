"""Every random stream is named by what it is for, so none depends on the order or the rank that draws it."""

import hashlib


def derive_seed(*names: int | str) -> int:
    """A 63-bit seed. Hashing keeps neighbours apart, where `seed + index` would make seeds 1 and 2 share samples."""
    digest = hashlib.blake2b(repr(names).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
