"""The training graph, and the process that runs it."""
