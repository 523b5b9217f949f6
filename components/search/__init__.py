"""Decoders for the `eval` command that search, by sampling several ways on and choosing among them."""
