"""Strategies that turn tasks into groups of scored episodes."""
