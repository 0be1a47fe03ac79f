"""One run: its folder, its checkpoints, the record of what made it, and loading it."""
