"""Settings, the run store, and the execution of notebooks on cores or on Slurm."""
