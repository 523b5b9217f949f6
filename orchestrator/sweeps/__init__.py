"""Grids, studies and recipes: a plan says which runs are wanted, a pool runs them, and the driver joins the two."""
