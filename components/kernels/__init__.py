"""Vectorised C++ kernels for CPUs, compiled at their first use. Each can fall back to torch."""
