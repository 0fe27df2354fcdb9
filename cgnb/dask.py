"""This module trains and predicts on Dask collections. Each task uses one thread, since Dask owns the cores."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ._encoding.odd_cells import warn_of_odd_cells
from ._encoding.reader import named_columns
from ._estimators.base import Estimator
from ._estimators.mixed import MixedNB
from ._estimators.streaming import StreamingEstimator
from ._estimators.surveying import Survey, Surveyed, survey, train_as_surveyed
from ._model.learning import check_can_learn, merge_peers
from ._model.model import Model

try:
    import dask
    import dask.array as da
except ImportError as error:
    raise ImportError("cgnb.dask needs Dask: install cgnb with its `dask` extra.") from error

__all__ = ["fit", "predict", "predict_proba"]

Collection: TypeAlias = Any  # Dask has no one type for its arrays, frames and series, and their partitions.
T = TypeVar("T")
C = TypeVar("C", bound=StreamingEstimator)
_FAN_IN = 8  # One task merges this many models. Merging is cheap beside scheduling, so the tree is kept shallow.


def _whole_rows(X: Collection) -> Collection:
    """Return X with all the columns in each partition, or raise if it is no Dask table."""
    if isinstance(X, da.Array) and X.ndim == 2:
        return X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    if hasattr(X, "map_partitions") and (X.ndim == 2 or X.dtype.kind in "OU"):  # A Series of strings is free text.
        return X
    got = f"{type(X).__name__} of {X.ndim} dimension(s)" if hasattr(X, "ndim") else type(X).__name__
    raise TypeError(f"X must be a 2-dimensional Dask array or a Dask DataFrame; got {got}.")


def _partitions(collection: Collection) -> list[object]:
    """Return each partition of a collection as a delayed object."""
    if isinstance(collection, da.Array):
        return list(collection.to_delayed().ravel())
    # The optimiser joins small files by how many columns are read, which would cut X and y in different places.
    return collection.to_delayed(optimize_graph=False)


def _lengths(collection: Collection) -> Sequence[int]:
    """Return the number of rows in each partition, computing them if Dask does not know them."""
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return collection.chunks[0]
    return dask.compute(*map(dask.delayed(_length), _partitions(collection)))


def _length(part: Collection) -> int:
    return part.shape[0]


def _cut_like(X: Collection, column: Collection, name: str) -> list[object]:
    """Return y or the weights, cut into the partitions of X. Rows are matched by position."""
    if column is None or np.isscalar(column):
        return [column] * X.npartitions
    if hasattr(X, "map_partitions") and hasattr(column, "map_partitions") and column.npartitions == X.npartitions:
        return _partitions(column)  # They usually come from one frame, so no rows need counting.
    lazy = dask.is_dask_collection(column)
    parts = _partitions(column) if lazy else [column]
    ours = np.cumsum([0, *_lengths(X)])  # These are the rows at which the partitions start, and then the total.
    theirs = np.cumsum([0, *(_lengths(column) if lazy else [len(column)])])
    if ours[-1] != theirs[-1]:
        raise ValueError(f"Inconsistent numbers of samples: X has {ours[-1]} rows, but {name} has {theirs[-1]}.")
    if not lazy:
        return [dask.delayed(_rows(column, start, stop), traverse=False) for start, stop in pairwise(ours)]
    recut = []
    for start, stop in pairwise(ours):
        first = min(np.searchsorted(theirs, start, "right"), len(parts)) - 1
        last = max(first + 1, np.searchsorted(theirs, stop))
        recut.append(dask.delayed(_joined_rows)(parts[first:last], start - theirs[first], stop - theirs[first]))
    return recut


def _rows(column: Collection, start: int, stop: int) -> object:
    """Return a range of a column's rows, by position."""
    return column.iloc[start:stop] if hasattr(column, "iloc") else column[start:stop]


def _joined_rows(parts: list[Collection], start: int, stop: int) -> object:
    """Return a range of the rows of several partitions that are laid end to end."""
    return _rows(parts[0] if len(parts) == 1 else np.concatenate(parts), start, stop)


def _in_partition(index: int, call: Callable[..., T], *arguments: object) -> T:
    """Return the result of a call, adding the partition's number to any ValueError."""
    try:
        return call(*arguments)
    except ValueError as error:
        raise type(error)(f"In partition {index}, counting its own rows from 0: {error}") from None


def _is_empty(X: Collection, y: Collection) -> bool:
    """Return whether a partition has neither rows nor labels."""
    return not _length(X) and (y is None or isinstance(y, str) or not len(y))


def _survey(estimator: MixedNB, index: int, X: Collection, y: Collection, weights: Collection) -> Survey | None:
    """Return the survey of one partition, or None if it is empty."""
    return None if _is_empty(X, y) else _in_partition(index, survey, estimator, X, y, weights)


def _summarise(
    estimator: StreamingEstimator, surveyed: Surveyed, index: int, X: Collection, y: Collection, weights: Collection
) -> Model | None:
    """Return the model of one partition, or None if it is empty."""
    if _is_empty(X, y):
        return None
    model = train_as_surveyed(
        estimator, surveyed, lambda each: _in_partition(index, each._summarise_rows, X, y, weights)
    )
    check_can_learn(model)
    return model


def _merge(merge: Callable[[T, T], T], *parts: T | None) -> T | None:
    """Return the merge of the parts that are not None, or None if they all are."""
    present = [part for part in parts if part is not None]
    return reduce(merge, present) if present else None


def _merge_in_tree(merge: Callable[[T, T], T], tasks: list[Any]) -> T:
    """Compute the partitions' results, and return them merged."""
    while len(tasks) > 1:
        tasks = [dask.delayed(_merge)(merge, *tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    if (merged := tasks[0].compute()) is None:
        raise ValueError("X has no rows: every partition is empty.")
    return merged


def _may_hold_text(X: Collection, targets: list[str]) -> bool:
    """Return whether a feature's type leaves its kind to its cells."""
    dtypes = (
        [X.dtype] if isinstance(X, da.Array) else [dtype for name, dtype in X.dtypes.items() if name not in targets]
    )
    return any(dtype.kind in "OSUT" and dtype.name != "category" for dtype in dtypes)


def fit(estimator: C, X: Collection, y: Collection, sample_weight: Collection = None) -> C:
    """Train on each partition apart, and merge the results in a tree.

    Empty partitions, and partitions that lack a class, are fine. The table models read a frame that has text twice:
    the first pass decides its kinds from all the partitions.

    Parameters
    ----------
    estimator : estimator
        A cgnb estimator that can learn in batches. Only its parameters are used, and it must have no `half_life`.
    X : Dask array or Dask DataFrame of shape (n_rows, n_features)
        The rows.
    y : Dask collection or array-like of shape (n_rows,)
        The labels, matched with the rows by position.
    sample_weight : Dask collection or array-like of shape (n_rows,), optional
        Frequencies, matched in the same way.

    Returns
    -------
    estimator
        A new, ordinary fitted one.

    Examples
    --------
    >>> import cgnb.dask
    >>> import dask.array as da
    >>> X = da.from_array([[1.0], [2.0], [8.0], [9.0]], chunks=(2, 1))
    >>> model = cgnb.dask.fit(cgnb.GaussianNB(), X, [0, 0, 1, 1])
    >>> model.theta_.tolist()
    [[1.5], [8.5]]
    """
    if not isinstance(estimator, StreamingEstimator):
        raise TypeError(f"cgnb.dask.fit needs a cgnb estimator that can merge; a {type(estimator).__name__} cannot.")
    if estimator._settings().get("half_life") is not None:  # A bad parameter raises here too, before any work.
        raise ValueError(
            "cgnb.dask.fit cannot use half_life, since it learns the partitions at once and in no order. "
            "Call partial_fit on each partition in turn, or pass the faded weights as sample_weight."
        )
    result, worker = (type(estimator)(**copy.deepcopy(estimator.get_params(deep=False))) for _ in range(2))
    worker.n_jobs = 1
    X, shared = _whole_rows(X), dask.delayed(worker, traverse=False)
    parts = list(zip(_partitions(X), _cut_like(X, y, "y"), _cut_like(X, sample_weight, "sample_weight"), strict=True))
    surveyed: Surveyed = {}
    if isinstance(estimator, MixedNB) and X.ndim == 2 and _may_hold_text(X, named_columns(y, sample_weight)):
        surveys = [dask.delayed(_survey)(shared, index, *part) for index, part in enumerate(parts)]
        surveyed = _merge_in_tree(Survey.merge, surveys)._decide()
    decided = dask.delayed(surveyed, traverse=False)
    models = [dask.delayed(_summarise)(shared, decided, index, *part) for index, part in enumerate(parts)]
    model = _merge_in_tree(merge_peers, models)
    if surveyed:
        warn_of_odd_cells(encoding.odd for encoding in model.encoder.encodings)
    return result._adopt(model)


def _predict_part(X: Collection, estimator: Estimator, proba: bool, index: int) -> Collection:
    """Return the labels or the probabilities of one partition, which may be empty."""
    if _length(X):
        return _in_partition(index, estimator.predict_proba if proba else estimator.predict, X)
    return np.empty((0, len(estimator.classes_))) if proba else estimator.classes_[:0]


def _predict_block(X: Collection, estimator: Estimator, proba: bool, block_id: Sequence[int] = (0,)) -> Collection:
    """Predict one block of a Dask array. Dask passes `block_id`."""
    return _predict_part(X, estimator, proba, block_id[0])


def _predict_frame(
    X: Collection, estimator: Estimator, proba: bool, partition_info: dict[str, int] | None = None
) -> Collection:
    """Predict one partition of a Dask DataFrame, keeping its index. Dask passes `partition_info`."""
    import pandas as pd

    out = _predict_part(X, estimator, proba, partition_info["number"] if partition_info else 0)
    if proba:
        return pd.DataFrame(out, X.index, estimator.classes_.tolist())
    label = estimator.classes_[0]  # Text gets a dtype, since a column of objects would not tell Parquet its type.
    dtype = "string[pyarrow]" if isinstance(label, str) else "binary[pyarrow]" if isinstance(label, bytes) else None
    return pd.Series(out.astype(object) if dtype else out, X.index, dtype)


def _predict_lazily(model: Estimator, X: Collection, proba: bool) -> Collection:
    """Return a Dask collection of the labels or the probabilities, without computing it."""
    if not isinstance(model, Estimator):
        raise TypeError(f"Expected a fitted cgnb estimator; got a {type(model).__name__}.")
    fitted, X = model._finish_model(), _whole_rows(X)
    fitted.check_ready()
    worker = model._public_type()(n_jobs=1)  # type: ignore[call-arg]
    worker._store_model(fitted)  # Training the estimator later does not change these answers.
    shared = dask.delayed(worker, traverse=False)
    if not isinstance(X, da.Array):
        return X.map_partitions(_predict_frame, shared, proba, meta=_predict_frame(X._meta, worker, proba))
    meta = _predict_part(np.empty((0, 0)), worker, proba, 0)
    shape = {"chunks": (X.chunks[0], meta.shape[1:])} if proba else {"drop_axis": 1}
    return X.map_blocks(_predict_block, shared, proba, dtype=meta.dtype, meta=meta, **shape)


def predict(model: Estimator, X: Collection) -> Collection:
    """Give the most probable labels, lazily.

    Parameters
    ----------
    model : estimator
        A fitted cgnb estimator. Training it later does not change these answers.
    X : Dask array or Dask DataFrame of shape (n_rows, n_features)
        The rows.

    Returns
    -------
    Dask array or Dask Series
        An array for an array, and a Series for a DataFrame.

    Examples
    --------
    >>> import cgnb.dask
    >>> import dask.array as da
    >>> X = da.from_array([[1.0], [2.0], [8.0], [9.0]], chunks=(2, 1))
    >>> model = cgnb.dask.fit(cgnb.GaussianNB(), X, [0, 0, 1, 1])
    >>> cgnb.dask.predict(model, X).compute().tolist()
    [0, 0, 1, 1]
    """
    return _predict_lazily(model, X, False)


def predict_proba(model: Estimator, X: Collection) -> Collection:
    """Give the probabilities, lazily.

    Parameters
    ----------
    model : estimator
        A fitted cgnb estimator. Training it later does not change these answers.
    X : Dask array or Dask DataFrame of shape (n_rows, n_features)
        The rows.

    Returns
    -------
    Dask array or Dask DataFrame
        An array for an array, and a DataFrame for a DataFrame, with a column for each class.

    Examples
    --------
    >>> import cgnb.dask
    >>> import dask.array as da
    >>> X = da.from_array([[1.0], [2.0], [8.0], [9.0]], chunks=(2, 1))
    >>> model = cgnb.dask.fit(cgnb.GaussianNB(), X, [0, 0, 1, 1])
    >>> cgnb.dask.predict_proba(model, X).compute().shape
    (4, 2)
    """
    return _predict_lazily(model, X, True)
