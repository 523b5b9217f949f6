"""Environments, and what plays an episode in one."""
