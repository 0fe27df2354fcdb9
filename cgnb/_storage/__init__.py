"""A model as plain data, and its file."""
