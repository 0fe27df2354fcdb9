"""This module has `cgnb.survey`, which decides how to read a table's text before its partitions are trained apart."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from .._data.aliases import ColumnLike, TableLike
from .._data.batch import Schema
from .._data.checks import Array
from .._data.columns import Column
from .._data.names import check_columns, column_name
from .._encoding.counted import CellCounts
from .._encoding.deciding import typed_kind
from .._encoding.encoding import Encoding
from .._encoding.odd_cells import warn_of_odd_cells
from .._encoding.witnesses import Witnesses
from .._model.choosing import Chooser
from .._model.model import Model
from .mixed import MixedNB
from .streaming import StreamingEstimator

E = TypeVar("E", bound=StreamingEstimator)
Surveyed = Mapping[int, Encoding]


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """What some rows show about the kinds and conventions of their columns of text. `cgnb.survey` makes one."""

    _estimator: MixedNB
    _schema: Schema
    _counts: Mapping[int, CellCounts]

    def merge(self, other: Survey) -> Survey:
        """Combine the surveys of two sets of rows. Neither of the two changes, and their order plays no part.

        Parameters
        ----------
        other : Survey
            That of other rows with the same columns.

        Returns
        -------
        Survey
            That of all the rows.
        """
        self._check_columns(other._schema)
        counts = dict(self._counts)
        for j, theirs in other._counts.items():
            counts[j] = (counts[j].merge(theirs) if j in counts else theirs).cap()
        return replace(self, _counts=counts)

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> MixedNB:
        """Train a copy of the estimator on one partition, reading its text as all the surveyed rows say.

        Parameters
        ----------
        X : array-like, table or stream of shape (n_rows, n_features)
            Some of the rows that were surveyed. They may lack a class.
        y : array-like of shape (n_rows,), or the name of a column of X
            Their labels.
        sample_weight : array-like of shape (n_rows,), or the name of a column of X, optional
            Their weights.

        Returns
        -------
        estimator
            A new one. Those of all the partitions `merge` into the model of one `fit`, also after pickling.

        Raises
        ------
        ValueError
            If no surveyed cell settles a column's date order or decimal mark.
        """
        estimator = copy.deepcopy(self._estimator)
        model = train_as_surveyed(
            estimator,
            self._decide(),
            lambda worker: worker.partial_fit(X, y, sample_weight=sample_weight)._finish_model(),
        )
        estimator._store_model(model)
        self._check_columns(model.encoder.schema)
        warn_of_odd_cells(encoding.odd for encoding in model.encoder.encodings)
        return estimator

    def _decide(self) -> dict[int, Encoding]:
        """Return the encoding of each surveyed column that has had a value."""
        chooser, encodings = Chooser.of(self._estimator._recipe, self._estimator._settings(), self._schema), {}
        for j, counts in self._counts.items():
            if (encoding := chooser.choose(j, counts)).kind is None:
                chooser.refuse_ambiguity(j, counts, column_name(self._schema.columns, j))
            else:
                encodings[j] = encoding
        return encodings

    def _check_columns(self, other: Schema) -> None:
        """Raise unless the other schema has the surveyed columns."""
        check_columns("The survey", self._schema.n_features, self._schema.columns, other.n_features, other.columns)


def train_as_surveyed(estimator: E, encodings: Surveyed, train: Callable[[E], Model]) -> Model:
    """Return the model that `train` makes with a copy of the estimator, which reads those columns in that way."""
    worker = copy.copy(estimator)
    vars(worker)["_recipe"] = estimator._recipe._replace(surveyed=encodings)
    return replace(train(worker), recipe=estimator._recipe)


def survey(estimator: MixedNB, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Survey:
    """Count one partition's text, so that all the partitions of a table can be read in the same way.

    One partition may hold only digits, or each customer once, where the whole table does not. Models in one process
    settle that when they merge, but a pickled model no longer has the cells to do so. So on a cluster, survey each
    partition, merge the surveys, and train each partition by the merged survey's `fit`. `cgnb.dask.fit` does all that.

    Parameters
    ----------
    estimator : MixedNB
        Only its parameters are used.
    X : array-like, table or stream of shape (n_rows, n_features)
        The partition's rows.
    y : array-like of shape (n_rows,), or the name of a column of X
        Their labels.
    sample_weight : array-like of shape (n_rows,), or the name of a column of X, optional
        Their weights. A row of weight 0 plays no part.

    Returns
    -------
    Survey
        `merge(other)` gives the survey of both sets of rows. `fit(X, y, sample_weight=None)` trains a new estimator on
        one partition, and those estimators `merge` into the model of one `fit`. A survey has a bounded size, and can be
        pickled to travel between workers. Unlike a model, it holds cells of each column of text, so do not keep it.

    Examples
    --------
    >>> import cgnb
    >>> parts = [([["10"], ["12"]], ["kept", "kept"]), ([["12"], ["XL"]], ["kept", "returned"])]
    >>> first, second = (cgnb.survey(cgnb.MixedNB(), X, y) for X, y in parts)
    >>> whole = first.merge(second)
    >>> first, second = (whole.fit(X, y) for X, y in parts)
    >>> first.merge(second).categories_
    {0: ('10', '12', 'XL')}
    """
    if not isinstance(estimator, MixedNB):
        raise TypeError(f"Only the table models read text, so a {type(estimator).__name__} needs no survey.")
    unfitted = type(estimator)(**copy.deepcopy(estimator.get_params(deep=False)))
    found = None
    for batch in unfitted._batches(X, y, sample_weight, None):
        table, _, weights = batch
        schema = Schema(table.n_cols, table.columns)
        chooser, counts = Chooser.of(unfitted._recipe, unfitted._settings(), schema), {}
        witnesses = Witnesses(batch, chooser.stated)
        for j in range(table.n_cols):
            stated = chooser.apply_stated(j, Encoding())
            if (stated.conventions or not stated.declared) and _may_hold_text(table.column(j), weights.values):
                counts[j] = CellCounts.count_column(batch, j, witnesses).pool_classes()
        found = (found or Survey(unfitted, schema, {})).merge(Survey(unfitted, schema, counts))
    assert found is not None
    return replace(found, _counts={j: _lighten(counts, chooser, j) for j, counts in found._counts.items()})


def _may_hold_text(column: Column, weights: Array | None) -> bool:
    """Return whether a column's cells must be counted, since its type alone does not settle its kind.

    Objects that are all numbers here may be mixed with text in another partition. Lists are never counted.
    """
    kind = typed_kind(column, weights, "numbers")
    return kind is None or (column.holds == "objects" and kind != "text")


def _lighten(counts: CellCounts, chooser: Chooser, j: int) -> CellCounts:
    """Return only the sample of a column with many cells, unless any one of them could settle a convention."""
    if counts.is_sampled and not chooser.infer(j, counts).conventions:
        return counts._replace(pieces=None)
    return counts
