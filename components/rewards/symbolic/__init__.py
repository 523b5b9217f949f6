"""Comparing expressions with math-verify. Only the worker process imports it, or SymPy."""
