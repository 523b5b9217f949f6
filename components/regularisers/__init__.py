"""Terms that keep the policy near a reference."""
