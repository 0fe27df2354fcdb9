"""The `cv` parameter, for the estimators that learn something from held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.batch import Batch, named_column
from .._data.checks import Array, is_missing, shown, whole
from .._data.streams import is_stream
from .._encoding.reader import named_columns
from .._tuning import folds
from .protocol import UNCHANGED
from .saving import SavedEstimator


class CrossValidated(SavedEstimator):
    """Its `fit` takes `groups`."""

    cv: Any
    n_jobs: int | None

    @property
    def _has_splitter(self) -> bool:
        return hasattr(self.cv, "get_n_splits") or (hasattr(self.cv, "split") and not isinstance(self.cv, str | bytes))

    @property
    def _lists_splits(self) -> bool:
        return not self._has_splitter and isinstance(self.cv, Iterable) and not isinstance(self.cv, str | bytes)

    def _batch_and_groups(self, X: object, y: object, sample_weight: object, groups: Any) -> tuple[Batch, Any]:
        """All the training rows at once. A column that `groups` names is no feature."""
        table = self._recipe.reader.table(X, None, named_columns(y, sample_weight, groups))
        if isinstance(groups, str):
            cells = list(named_column(table, groups, "groups"))
            for i in (i for i, cell in enumerate(cells) if is_missing(cell)):
                raise ValueError(f"groups={shown(groups)} has a gap at row {i}.")
            groups = np.array(cells)
        return Batch.read(table, y, sample_weight, self.n_jobs), groups

    def _splits(
        self, X: object, batch: Batch, groups: ArrayLike | None, shuffle: Callable[[Array], Array] | None = None
    ) -> Iterable[folds.Split]:
        """X is what the batch was read from, or None. `shuffle` reorders the rows for a number of folds."""
        codes, cv, weights = batch.labels.codes.array(), self.cv, batch.weights.values
        if self._has_splitter:
            return folds.given(cv.split(codes if X is None or is_stream(X) else X, codes, groups), len(codes))
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        if self._lists_splits:
            return folds.given(cv, len(codes))
        if cv is not None and not isinstance(cv, Integral):
            raise ValueError(f"cv must be a number of folds, a splitter or a list of splits; got {shown(cv)}.")
        rows = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        return folds.stratified(codes, shuffle(rows) if shuffle else rows, whole("cv", 5 if cv is None else cv, 2))

    def get_metadata_routing(self) -> Any:
        """Say which metadata the methods ask for. `fit` asks for `groups` if its splitter does.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            The requests of each method.
        """
        from sklearn.utils.metadata_routing import get_routing_for_object

        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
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
        """A file holds no objects, so a splitter is saved as the default."""
        return {**super()._saved_params(), "cv": self.cv if isinstance(self.cv, Integral) else 5}
