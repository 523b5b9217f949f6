"""SLURM: what is submitted, what a job does on its nodes, and what the scheduler says of it."""
