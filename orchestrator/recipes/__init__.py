"""Chains of runs, in which a stage takes an earlier one's model, reward model or samples."""
