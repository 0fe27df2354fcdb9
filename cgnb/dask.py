"""Training and prediction on Dask arrays and DataFrames. Each task uses one thread, since Dask owns the cores."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from ._estimators.base import Estimator
from ._estimators.streaming import StreamingEstimator
from ._likelihoods.snapshot import Snapshot

try:
    import dask
    import dask.array as da
except ImportError as error:
    raise ImportError("cgnb.dask needs Dask: install cgnb with its `dask` extra.") from error

__all__ = ["fit", "predict", "predict_proba"]

C = TypeVar("C", bound=StreamingEstimator)
_FAN_IN = 8  # models merged in one task


def _whole_rows(X: Any) -> Any:
    if isinstance(X, da.Array) and X.ndim == 2:
        return X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    if hasattr(X, "map_partitions") and X.ndim == 2:
        return X
    got = f"{type(X).__name__} of {X.ndim} dimension(s)" if hasattr(X, "ndim") else type(X).__name__
    raise TypeError(f"X must be a 2-dimensional Dask array or a Dask DataFrame; got {got}.")


def _partitions(collection: Any) -> list[Any]:
    if isinstance(collection, da.Array):
        return list(collection.to_delayed().ravel())
    # The optimiser joins small files by how many columns are read, which would cut X and y in different places.
    return collection.to_delayed(optimize_graph=False)


def _lengths(X: Any) -> tuple[int, ...]:
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        return X.chunks[0]
    return dask.compute(*map(dask.delayed(_length), _partitions(X)))


def _length(part: Any) -> int:
    return part.shape[0]


def _beside(X: Any, column: Any, name: str) -> list[Any]:
    """y or the weights, in the partitions of X. Rows are matched by position."""
    if column is None or np.isscalar(column):
        return [column] * X.npartitions
    lazy = dask.is_dask_collection(column)
    counted = isinstance(column, da.Array) and not np.isnan(column.shape[0])
    if lazy and not counted:
        if column.npartitions != X.npartitions:
            raise ValueError(f"X has {X.npartitions} partitions, but {name} has {column.npartitions}.")
        return _partitions(column)
    lengths = _lengths(X)
    if len(column) != sum(lengths):
        raise ValueError(f"Inconsistent numbers of samples: X has {sum(lengths)} rows, but {name} has {len(column)}.")
    if lazy:
        return _partitions(column.rechunk((lengths, *column.shape[1:])))
    rows, spans = getattr(column, "iloc", column), pairwise(np.cumsum([0, *lengths]))
    return [dask.delayed(rows[start:stop], traverse=False) for start, stop in spans]


def _in_partition(index: int, call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except ValueError as error:
        raise type(error)(f"In partition {index}, counting its own rows from 0: {error}") from None


def _summarise(estimator: StreamingEstimator, index: int, X: Any, y: Any, weights: Any) -> Snapshot | None:
    if not _length(X) and (y is None or not len(y)):
        return None
    model = _in_partition(index, estimator._summarise_rows, X, y, weights)
    model.check_can_learn()
    return model


def _merge(*models: Snapshot | None) -> Snapshot | None:
    present = [model for model in models if model is not None]
    return reduce(Snapshot.merged, present) if present else None


def fit(estimator: C, X: Any, y: Any, sample_weight: Any = None) -> C:
    """A new fitted estimator with the parameters of this one: statistics of each partition, and a tree of merges."""
    if not isinstance(estimator, StreamingEstimator):
        raise TypeError(f"cgnb.dask.fit needs a cgnb estimator that can merge; a {type(estimator).__name__} cannot.")
    estimator._settings()  # a bad parameter stops here, before any work
    result, worker = (type(estimator)(**copy.deepcopy(estimator.get_params())) for _ in range(2))
    worker.n_jobs = 1
    X, shared = _whole_rows(X), dask.delayed(worker, traverse=False)
    parts = zip(_partitions(X), _beside(X, y, "y"), _beside(X, sample_weight, "sample_weight"), strict=True)
    models = [dask.delayed(_summarise)(shared, index, *part) for index, part in enumerate(parts)]
    while len(models) > 1:
        models = [dask.delayed(_merge)(*models[i : i + _FAN_IN]) for i in range(0, len(models), _FAN_IN)]
    if (model := models[0].compute()) is None:
        raise ValueError("X has no rows: every partition is empty.")
    return result._adopt(model)


def _answer(X: Any, estimator: Estimator, proba: bool, index: int) -> Any:
    if _length(X):
        return _in_partition(index, estimator.predict_proba if proba else estimator.predict, X)
    return np.empty((0, len(estimator.classes_))) if proba else estimator.classes_[:0]


def _answer_block(X: Any, estimator: Estimator, proba: bool, block_id: Any = None) -> Any:
    return _answer(X, estimator, proba, block_id[0])


def _answer_frame(X: Any, estimator: Estimator, proba: bool, partition_info: Any = None) -> Any:
    import pandas as pd

    out = _answer(X, estimator, proba, partition_info["number"] if partition_info else 0)
    if proba:
        return pd.DataFrame(out, X.index, estimator.classes_.tolist())
    return pd.Series(out, X.index, object if out.dtype.kind in "OUS" else None)


def _lazily(model: Estimator, X: Any, proba: bool) -> Any:
    if not isinstance(model, Estimator):
        raise TypeError(f"Expected a fitted cgnb estimator; got a {type(model).__name__}.")
    snapshot, X = model._snapshot, _whole_rows(X)
    snapshot.check_ready()
    worker = model._public_type()(n_jobs=1)  # type: ignore[call-arg]
    worker._snapshot = snapshot  # training the model later does not change these answers
    shared = dask.delayed(worker, traverse=False)
    if not isinstance(X, da.Array):
        return X.map_partitions(_answer_frame, shared, proba, meta=_answer_frame(X._meta, worker, proba))
    meta = _answer(np.empty((0, 0)), worker, proba, 0)
    shape = {"chunks": (X.chunks[0], meta.shape[1:])} if proba else {"drop_axis": 1}
    return X.map_blocks(_answer_block, shared, proba, dtype=meta.dtype, meta=meta, **shape)


def predict(model: Estimator, X: Any) -> Any:
    """Lazy labels: a Dask array for an array, and a Dask Series for a DataFrame."""
    return _lazily(model, X, False)


def predict_proba(model: Estimator, X: Any) -> Any:
    """Lazy probabilities: a Dask array for an array, and a DataFrame with a column for each class for a DataFrame."""
    return _lazily(model, X, True)
