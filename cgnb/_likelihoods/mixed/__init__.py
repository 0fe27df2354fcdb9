"""MixedNB's model: each column has a kind, and each kind gives terms. `kinds.py` lists them."""
