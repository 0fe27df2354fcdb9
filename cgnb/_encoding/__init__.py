"""Reads users' cells, and turns a table or a row into the numbers and category codes that terms take."""
