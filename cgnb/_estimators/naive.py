"""This module has the methods that explain an answer by each feature's vote."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from .._data.aliases import RowLike, TableLike
from .._data.checks import Array, check_flag, check_whole
from .._model import scoring
from .._model.model import Model
from .._runtime.threads import check_n_jobs
from .base import Estimator
from .protocol import fitted

if TYPE_CHECKING:
    from .explanation import Explanation


def _importances(model: Model) -> Array:
    """Return the model's feature importances. Their module is loaded only when they are first asked for."""
    from .._model.importances import importances

    return importances(model)


class NaiveEstimator(Estimator):
    """An estimator that scores each feature on its own, so that its answers are sums of votes."""

    feature_importances_ = fitted[Array](_importances, "Each feature's share of the separation between classes.")

    def explain(self, X: TableLike) -> Explanation:
        """Give each feature's vote for each class.

        Parameters
        ----------
        X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes; or one row, as a dict. A stream is collected in memory.

        Returns
        -------
        Explanation
            It is exact: softmax(`base_values + values.sum(axis=1)`) is `predict_proba`.
        """
        from .explanation import Explanation

        model = self._finish_model()
        table = model.encoder.table_or_row(X)
        votes, data = scoring.votes(model, table, self.n_jobs)
        categories = {
            j: list[object](each.categories) for j, each in enumerate(model.encoder.encodings) if each.categories
        }
        classes = model.classes.array.copy()
        return Explanation(votes, model.base_values.copy(), model.vote_names, classes, data, categories)

    def reasons_one(
        self, x: RowLike, top: int = 3, label: object = None, words: bool = False
    ) -> list[tuple[str, object, float]]:
        """Give the features that most favour one row's winner, or a named class, over its strongest rival.

        Parameters
        ----------
        x : list, tuple, 1-D array, Series, dict or sparse row
            As for `predict_one`.
        top : int, default=3
            The most features to give.
        label : label, optional
            The class to speak for, against the most probable of the others. By default it is the row's winner.
        words : bool, default=False
            Whether a text column gives (name, word, vote) for each of its distinct words, in lower case. Those votes
            add up to the column's. A pair of words or a 4-gram is shared equally among the words that it spans.

        Returns
        -------
        list of (str, object, float)
            Each feature's name, its value in the row, and its vote, largest first. The vote is what the feature adds
            to the log-odds of that class, so a negative one favours the rival. The prior is not among them.

        Examples
        --------
        >>> from cgnb import GaussianNB
        >>> model = GaussianNB.from_parameters([[160, 0], [180, 1]], [[25, 1], [25, 1]])
        >>> [(name, value, round(vote, 2)) for name, value, vote in model.reasons_one([172, 0])]
        [('x0', 172, 1.6), ('x1', 0, -0.5)]
        >>> [name for name, _, _ in model.reasons_one([172, 0], label=0)]
        ['x1', 'x0']
        """
        if self.n_jobs is not None:
            check_n_jobs(self.n_jobs)
        if type(top) is not int or not 0 <= top <= sys.maxsize:
            top = min(check_whole("top", top, 0), sys.maxsize)
        model = self._finish_model()
        if words is not False and check_flag("words", words):
            return scoring.reasons_of_row(model, x, top, label, by_word=True)
        reasons = model.voter.reasons(
            model.scorer, x, top, None if label is None else scoring.class_number(model, label)
        )
        return scoring.reasons_of_row(model, x, top, label) if reasons is None else reasons
