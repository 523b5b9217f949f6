"""Estimates the memory and disk that a run needs from its config, before any weight is loaded."""
