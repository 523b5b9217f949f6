"""Sends a run's `metrics.jsonl` and its config to the Lightning loggers that the user has chosen."""
