"""Executors, which start runs on this machine or on SLURM, watch them, and retry those that crash."""
