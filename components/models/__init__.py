"""Loading a policy, and computing log-probabilities under it."""
