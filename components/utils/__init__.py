"""Small helpers that know nothing of any method."""
