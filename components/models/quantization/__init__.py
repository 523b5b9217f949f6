"""Frozen base weights in 4 bits, and checkpoints that come quantised."""
