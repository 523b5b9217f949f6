"""Advantage estimators, which turn rewards into an advantage for each sampled token."""
