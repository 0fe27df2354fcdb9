"""The families. Each says which statistics some columns need, and builds the terms that score them."""
