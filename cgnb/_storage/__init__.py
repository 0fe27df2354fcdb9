"""Holds a model as plain data, reads and writes its file, and converts the formats of earlier releases."""
