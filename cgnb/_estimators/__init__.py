"""Parameters, public methods and their docstrings, and scikit-learn's protocol."""
