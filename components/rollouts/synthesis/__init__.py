"""Rollout strategies that make tasks, or responses to learn from, while a run goes on."""
