"""Families: for some columns, which statistics they need, and the terms that follow from those."""
