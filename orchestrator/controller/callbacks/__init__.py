"""What the user's Lightning callbacks see of a run, and what they may do to it."""
