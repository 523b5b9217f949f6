"""Data sources: each reads or generates tasks, and splits them."""
