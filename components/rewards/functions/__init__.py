"""Plain functions as rewards: the user's own, and those written for TRL or verl."""
