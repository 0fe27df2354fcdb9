"""Fast, careful Gaussian naive Bayes and its relatives, with scikit-learn's API."""

from ._gaussian import GaussianNB, gaussian_naive_bayes
from ._predictor import load
from ._threads import runtime_info

__version__ = "0.1.0"
__all__ = ["GaussianNB", "gaussian_naive_bayes", "load", "runtime_info"]
