"""SLURM: what is submitted, what a job does on its nodes, and how a driver follows it."""
