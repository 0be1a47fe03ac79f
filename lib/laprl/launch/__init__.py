"""Executing notebooks: kernels, the local pool, Slurm, and progress."""
