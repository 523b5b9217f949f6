"""Policy losses, and how their tokens are averaged."""
