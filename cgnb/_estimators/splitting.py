"""This module reads `cv` and `groups`, for the estimators that learn something from held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.batch import Batch, get_named_column
from .._data.checks import Array, check_whole, is_missing, shown
from .._data.streams import is_stream
from .._encoding.reader import named_columns
from .._tuning import folds
from .._tuning.copies import find_originals
from .protocol import UNCHANGED
from .saving import SavedEstimator

DEFAULT_FOLDS = 5  # This is scikit-learn's default.


class CrossValidated(SavedEstimator):
    """An estimator that has a `cv` parameter, and whose `fit` takes `groups`."""

    cv: Any
    n_jobs: int | None

    @property
    def _has_splitter(self) -> bool:
        """Return whether `cv` is a splitter, such as scikit-learn's KFold."""
        return hasattr(self.cv, "get_n_splits") or (hasattr(self.cv, "split") and not isinstance(self.cv, str | bytes))

    @property
    def _lists_splits(self) -> bool:
        """Return whether `cv` is an iterable of (training rows, held-out rows)."""
        return not self._has_splitter and isinstance(self.cv, Iterable) and not isinstance(self.cv, str | bytes)

    def _batch_and_groups(self, X: object, y: object, sample_weight: object, groups: Any) -> tuple[Batch, Any]:
        """Return all the training rows as one batch, and their groups. A column that `groups` names is no feature."""
        table = self._recipe.reader.table(X, None, named_columns(y, sample_weight, groups))
        if isinstance(groups, str):
            groups = np.array(_check_groups(get_named_column(table, groups, "groups"), f"groups={shown(groups)}"))
        return Batch.read(table, y, sample_weight, self.n_jobs), groups

    def _splits(
        self, X: object, groups: Any, numbers: Batch, deal: Callable[[Array, int], Array] = folds.stratify
    ) -> Iterable[folds.Split]:
        """Return the splits that `cv` and `groups` ask for.

        `numbers` has the rows with their cells as numbers, and X is what they were read from, or None. For a number of
        folds, `deal` gives the distinct rows their folds from their classes, and each copy follows its original.
        """
        codes, cv, weights = numbers.labels.codes.array(), self.cv, numbers.weights.values
        if self._has_splitter:
            return folds.read_splits(cv.split(codes if X is None or is_stream(X) else X, codes, groups), len(codes))
        if self._lists_splits:
            if groups is not None:
                raise ValueError("groups cannot be used, since cv lists the splits. Pass only one of the two.")
            return folds.read_splits(cv, len(codes))
        rows = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        if groups is not None:
            numbered = _number_groups(groups, len(codes))
            return folds.make_splits(folds.deal_groups(numbered[rows], codes[rows], self._n_folds), rows)
        originals = find_originals(numbers.table, codes, rows, self.n_jobs)
        is_original, dealt = originals == np.arange(len(rows)), np.empty(len(rows), int)
        if is_original.all():
            return folds.make_splits(deal(codes[rows], self._n_folds), rows)
        dealt[is_original] = deal(codes[rows[is_original]], self._n_folds)
        return folds.make_splits(dealt[originals], rows)

    @property
    def _n_folds(self) -> int:
        """Return the number of folds that `cv` asks for, or raise if it is no such number."""
        if self.cv is not None and not isinstance(self.cv, Integral):
            raise ValueError(f"cv must be a number of folds, a splitter or a list of splits; got {shown(self.cv)}.")
        return check_whole("cv", DEFAULT_FOLDS if self.cv is None else self.cv, 2)

    def get_metadata_routing(self) -> Any:
        """Say which metadata the methods ask for. Unless it was told otherwise, `fit` asks for `groups` if `cv` does.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            The requests of each method.
        """
        from sklearn.utils.metadata_routing import get_routing_for_object

        request = self._stated_requests()
        if "groups" not in request.fit.requests:
            request.fit.add_request(param="groups", alias=get_routing_for_object(self.cv).split.requests.get("groups"))
        return request

    def set_fit_request(
        self, *, sample_weight: bool | str | None = UNCHANGED, groups: bool | str | None = UNCHANGED
    ) -> Self:
        """Ask scikit-learn's meta-estimators to route metadata to `fit`.

        It needs `sklearn.set_config(enable_metadata_routing=True)`.

        Parameters
        ----------
        sample_weight : bool, str or None, optional
            True asks for `sample_weight`, False declines it, and a string asks for it under that name. None makes
            passing it an error. By default the request stays as it is.
        groups : bool, str or None, optional
            True asks for `groups`, False declines it, and a string asks for it under that name. None makes passing
            it an error. By default the request stays as it is.

        Returns
        -------
        self
            This estimator.
        """
        return self._request("fit", sample_weight=sample_weight, groups=groups)

    def _saved_params(self) -> dict[str, object]:
        """Return the parameters as a file holds them. A file holds no objects, so a splitter becomes the default."""
        return {**super()._saved_params(), "cv": self.cv if isinstance(self.cv, Integral) else DEFAULT_FOLDS}


def _check_groups(groups: Iterable[object], name: str) -> list[object]:
    """Return each row's group as a list, or raise for one that is missing."""
    cells = list(groups)
    for i, cell in enumerate(cells):
        if is_missing(cell):
            raise ValueError(f"{name} has a missing value at row {i}.")
    return cells


def _number_groups(groups: ArrayLike, n_rows: int) -> Array:
    """Return a whole number for each row, which is the same for the rows of one group."""
    array = np.asarray(groups)
    if array.shape != (n_rows,):
        raise ValueError(f"groups must have one value for each of X's {n_rows} rows; got shape {array.shape}.")
    if array.dtype.kind in "biuUS":
        return np.unique(array, return_inverse=True)[1]
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(cell, len(numbers)) for cell in _check_groups(array.tolist(), "groups")])
