"""What follows from scoring each feature on its own: votes that explain an answer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._data.checks import Array
from .._likelihoods import scoring
from .._likelihoods.snapshot import Snapshot
from .attributes import fitted
from .base import Estimator
from .saving import M

if TYPE_CHECKING:
    from .explanation import Explanation


def _importances(snapshot: Snapshot) -> Array:
    from .._likelihoods.importances import importances

    return importances(snapshot)


class NaiveEstimator(Estimator[M]):
    feature_importances_ = fitted[Array](_importances, "Each feature's share of the separation between classes.")

    def explain(self, X: Any) -> Explanation:
        """Give each feature's vote for each class.

        Parameters
        ----------
        X : array-like, table or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes; or one row, as a dict.

        Returns
        -------
        Explanation
            It is exact: softmax(`base_values + values.sum(axis=1)`) is `predict_proba`.
        """
        from .explanation import Explanation

        snapshot = self._snapshot
        table = snapshot.reader.rows(X, snapshot.schema, snapshot.gaps)
        votes, data = scoring.votes(snapshot, table, self.n_jobs)
        levels = {j: list(each) for j in range(table.n_cols) if snapshot.reader.raw and (each := snapshot.levels(j))}
        classes = snapshot.schema.classes.array.copy()
        return Explanation(votes, snapshot.base_values.copy(), snapshot.vote_names, classes, data, levels)
