"""The fast path: exact savings in the forward and the backward pass."""
