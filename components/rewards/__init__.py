"""Rewards, and the scorer that joins one with a verifier."""
