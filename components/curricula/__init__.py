"""Which tasks to train on next."""
