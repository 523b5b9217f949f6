"""What a policy can call, and how its calls are read."""
