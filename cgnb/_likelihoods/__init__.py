"""The snapshot, and one file for each model that turns its statistics into terms."""
