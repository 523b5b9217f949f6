"""The checks of `selftest`: each fast path against the plain computation, on random weights and with no network."""
