"""Trains and applies GaussianNB on arrays that live on a GPU. Importing this package imports CuPy.

The model stays on the host. The device sums each class's moments, and scores rows from the normal term's arrays.
"""

from .scoring import predict, predict_to_host
from .training import read_batches

__all__ = ["predict", "predict_to_host", "read_batches"]
