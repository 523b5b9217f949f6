"""Runs on SLURM: the job scripts, the code that runs inside a job, and queries to the scheduler."""
