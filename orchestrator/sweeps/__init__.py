"""Grids, studies and recipes: a search chooses the runs, an executor runs them, and the driver joins the two."""
