"""The strongest other ways to do the same job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mlpack
import numba
import numpy as np


@numba.njit(parallel=True, fastmath=True)
def _winners(X: np.ndarray, means: np.ndarray, half_precisions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    out = np.empty(len(X), np.int64)
    for i in numba.prange(len(X)):
        best, winner = -1e300, 0
        for k in range(len(means)):
            total = 0.0
            for j in range(X.shape[1]):
                deviation = X[i, j] - means[k, j]
                total += deviation * deviation * half_precisions[k, j]
            if offsets[k] - total > best:
                best, winner = offsets[k] - total, k
        out[i] = winner
    return out


def numba_predict(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Class numbers, with no checks. The first call compiles it."""
    means, variances = model.theta_.copy(), model.var_
    constants = means, 0.5 / variances, np.log(model.class_prior_) - np.log(variances).sum(axis=1) / 2
    return lambda X: _winners(X, *constants)


def mlpack_fit(X: np.ndarray, y: np.ndarray) -> Any:
    return mlpack.nbc(training=X, labels=y)["output_model"]


def mlpack_predict(model: Any, X: np.ndarray) -> np.ndarray:
    return mlpack.nbc(input_model=model, test=X)["predictions"]
