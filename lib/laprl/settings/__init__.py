"""What a run can be told: schemas, presets, layers, plug-in names and stored settings."""
