"""Runs grids, studies and recipes.

`spec/` describes what the user asked for, `search/` decides which runs are needed next, and `executors/` runs them on
this machine or on SLURM. `start.py` is the entry point, and `driver.py` holds the loop that joins a search to an
executor. The driver keeps all its state in the sweep's folder, so it can be killed and resumed at any time.
"""
