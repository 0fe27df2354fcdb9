"""Reads the containers that users pass, and makes checked tables, labels, weights and costs of them."""
