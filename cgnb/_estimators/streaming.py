"""The estimators whose statistics merge, so that they can go on learning."""

from __future__ import annotations

import copy
from typing import Any, Self

from numpy.typing import ArrayLike

from .._data.checks import number, shown
from .._data.labels import Classes, encode
from .._runtime.locks import updating
from .base import Estimator
from .protocol import UNCHANGED
from .saving import M


class StreamingEstimator(Estimator[M]):
    def _summarise_rows(
        self, X: object, y: object, sample_weight: object, known: M | None = None, allowed: Classes | None = None
    ) -> M:
        schema = None if known is None else known.schema
        batches = self._snapshot_type.reader.batches(X, y, sample_weight, schema, self.n_jobs)
        return self._summarise(batches, known, allowed)

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these rows alone.

        Parameters
        ----------
        X : array-like, table or sparse matrix of shape (n_rows, n_features)
            Nested lists; a NumPy array of any real dtype, order, stride or byte order, `np.memmap` and `np.matrix`
            too; or a pandas or polars frame. The Gaussian, Bernoulli, multinomial and complement models also take
            SciPy's sparse matrices and arrays, and never make them dense.
        y : array-like of shape (n_rows,)
            The labels: integers, strings, bools, whole floats or categoricals. They come back as they went in.
        sample_weight : array-like of shape (n_rows,), optional
            Frequencies, not negative: a weight of 2 is the row twice, and 0 leaves it out.

        Returns
        -------
        self
            This estimator.

        Raises
        ------
        ValueError, TypeError
            For bad input. The message names the cause and the place, with rows and columns counted from 0, and the
            model stays as it was.
        """
        return self._adopt(self._summarise_rows(X, y, sample_weight))

    def partial_fit(
        self, X: Any, y: Any, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from more rows. Any split into batches equals one `fit`.

        Other threads may predict or train meanwhile. A call that fails changes nothing.

        Parameters
        ----------
        X : array-like, table or sparse matrix of shape (n_rows, n_features)
            The rows, in any form that `fit` takes.
        y : array-like of shape (n_rows,)
            Their labels.
        classes : array-like of shape (n_classes,), optional
            Every label that may ever come; any other is then an error, as it is after `fit`. If the first call has
            none, new classes may arrive later. With stated priors, the first call needs them.
        sample_weight : array-like of shape (n_rows,), optional
            Frequencies, not negative: a weight of 2 is the row twice, and 0 leaves it out.

        Returns
        -------
        self
            This estimator.
        """
        known: M | None = vars(self).get("_snapshot")
        allowed = declared = None if classes is None else encode(classes, "classes").classes
        priors_name = self._snapshot_type.priors_name
        if declared is None and known is None and getattr(self, priors_name) is not None:
            raise ValueError(f"With {priors_name} set, classes must be passed on the first call to partial_fit.")
        if declared is None and known is not None and known.schema.closed:
            allowed = known.schema.classes
        summary = self._summarise_rows(X, y, sample_weight, known, allowed)
        summary.check_can_learn()
        with updating(self):
            old: M | None = vars(self).get("_snapshot")
            if old is not None and old is not known:  # another thread trained meanwhile
                old.check_same_columns(summary)
            new = summary.closed_if(False) if old is None else _extended(old, summary, declared)
            self._snapshot = (new if declared is None else _declare(new, declared)).check()
        return self

    def merge(self, other: Self) -> Self:
        """Combine two models that were trained apart. Neither of the two changes.

        Parameters
        ----------
        other : estimator
            A fitted estimator of this class, with the same features and parameters.

        Returns
        -------
        estimator
            A new one, equal to one trained on both sets of rows, with the union of their classes.

        Examples
        --------
        >>> from cgnb import GaussianNB
        >>> monday = GaussianNB().fit([[1.0], [1.2], [0.8]], ["a", "a", "a"])
        >>> tuesday = GaussianNB().fit([[3.0], [3.4]], ["b", "b"])
        >>> monday.decay(0.5).merge(tuesday).class_count_
        array([1.5, 2. ])
        """
        if not isinstance(other, StreamingEstimator) or other._snapshot_type is not self._snapshot_type:
            raise ValueError(f"Cannot merge a {type(self).__name__} with a {type(other).__name__}.")
        result = object.__new__(type(self))
        attributes = vars(self).copy()
        vars(result).update({name: copy.copy(value) for name, value in attributes.items() if name != "_snapshot"})
        result._snapshot = self._snapshot.merged(other._snapshot).check()
        return result

    def decay(self, factor: float) -> Self:
        """Let the past fade, so that later rows count for more.

        Parameters
        ----------
        factor : float
            What the weight of everything seen so far is multiplied by: above 0, and at most 1.

        Returns
        -------
        self
            This estimator.
        """
        if not (factor := number("factor", factor, 1)):
            raise ValueError("factor must be above 0; to forget everything, call fit.")
        return self._update(lambda old: old.with_statistics(old.statistics.scaled(factor)))

    def set_partial_fit_request(
        self, *, classes: bool | str | None = UNCHANGED, sample_weight: bool | str | None = UNCHANGED
    ) -> Self:
        """Ask scikit-learn's meta-estimators to route metadata to `partial_fit`.

        It needs `sklearn.set_config(enable_metadata_routing=True)`.

        Parameters
        ----------
        classes : bool, str or None, optional
            True asks for `classes`, False declines it, and a string asks for it under that name. None makes passing
            it an error. By default the request stays as it is.
        sample_weight : bool, str or None, optional
            True asks for `sample_weight`, False declines it, and a string asks for it under that name. None makes
            passing it an error. By default the request stays as it is.

        Returns
        -------
        self
            This estimator.
        """
        return self._request("partial_fit", classes=classes, sample_weight=sample_weight)


def _extended(old: M, summary: M, declared: Classes | None) -> M:
    """The old model plus the summary. A model that is closed to new classes keeps those that it has."""
    new = old.plus(summary)
    if old.schema.closed:
        known, stated = old.schema.classes, declared or new.schema.classes
        if stated.values != known.values:
            raise ValueError(f"classes={shown(stated.values)} is not the same as the model's, {shown(known.values)}.")
    return new


def _declare(snapshot: M, declared: Classes) -> M:
    """The model with exactly the declared classes, and closed to others."""
    known = snapshot.schema.classes
    if snapshot.schema.closed:
        return snapshot
    if -1 in declared.places(known):
        raise ValueError(f"classes={shown(declared.values)} is not the same as the model's, {shown(known.values)}.")
    return snapshot.with_classes(declared).closed_if(True)
