"""The estimators that can say how likely a row is."""

from __future__ import annotations

from .._data.aliases import TableLike
from .._data.checks import Array
from .._model.scoring import LOG_TOTAL
from .base import Estimator


class DensityEstimator(Estimator):
    def score_samples(self, X: TableLike) -> Array:
        """Give log p(row), which is low for a row that is unlike any class.

        Every column counts once, whatever its weight in WeightedNB. An unseen category, or a number beyond a kernel
        column's range, is unlikely. A missing value is left out, so compare rows that have the same missing values. Counts, and words of
        text, are scored as a sequence of that length.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes, with the columns that the model was trained on.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log density of the mixture of the classes.
        """
        return self._predict(self._model, X, LOG_TOTAL)
