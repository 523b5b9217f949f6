"""Reading the final answer out of a response. Nothing here starts a process or evaluates text."""
