"""Recognises X, and checks it against the columns that a model was trained on."""

from __future__ import annotations

import sys
from collections.abc import Collection

import numpy as np

from .._runtime.reporting import warn
from .frames import read_frame
from .tables import ArrayTable, Columns, ListTable, SparseTable, Table, read_array

# By a method that only they have.
LAZY_TABLES = {
    "map_partitions": "Use cgnb.dask.fit and cgnb.dask.predict, or pass X.compute().",
    "sink_parquet": "Pass X.collect(), or stream it with X.collect_batches().",
    "scanner": "Stream it with X.scanner().to_reader().",
    "scan_batches": "Stream it with X.to_reader().",
    "iter_batches": "Stream it with X.iter_batches().",
}


def is_sparse(X: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def refuse_lazy(X: object) -> None:
    for method, advice in LAZY_TABLES.items():
        if hasattr(type(X), method):
            raise TypeError(f"X is a lazy {type(X).__name__}, which holds no rows yet. {advice}")


def read_table(X: object, keep_sparse: bool = False, targets: Collection[str] = ()) -> Table:
    """It may be empty."""
    table: Table
    if type(X) is np.ndarray:
        table = ArrayTable(X)
    elif isinstance(X, list | tuple):
        table = ListTable(X if type(X) is list else list(X))
    elif isinstance(X, Table):  # a stream that was collected
        table = X
    elif is_sparse(X):
        table = SparseTable(X)
    else:
        refuse_lazy(X)
        table = read_frame(X, keep_sparse, targets) or read_array(X)
    return table


def check_not_empty(n_rows: int, n_cols: int) -> None:
    if not n_rows or not n_cols:
        what = "0 feature(s)" if n_rows else "no rows: 0 sample(s)"
        raise ValueError(f"X has {what} (shape={(n_rows, n_cols)}) while a minimum of 1 is required.")


def feature_names(columns: Columns) -> Columns:
    """As in scikit-learn, only columns that are all text count as names."""
    return columns if columns and all(type(name) is str for name in columns) else None


def _listed(heading: str, names: Collection[object]) -> str:
    lines = [f"- {name}\n" for name in sorted(map(str, names))]
    return heading + "".join(lines[:5]) + "- ...\n" * (len(lines) > 5) if names else ""


def check_columns(owner: str, n_features: int, known: Columns, n_cols: int, given: Columns) -> None:
    if given != known:
        if known and given and (feature_names(known) or set(known) == set(given)):
            problem = _listed("Feature names unseen at fit time:\n", set(given) - set(known))
            problem += _listed("Feature names seen at fit time, yet now missing:\n", set(known) - set(given))
            if not problem and len(given) == len(known):
                j = next(j for j in range(n_cols) if given[j] != known[j])
                problem = "Feature names must be in the same order as they were in fit.\n"
                problem += f"Expected {known[j]!r} at column {j}, got {given[j]!r}."
            # A frame with numbered columns is as good as an array.
            if problem and (any(type(name) is str for name in given) or not feature_names(known)):
                raise ValueError(f"The feature names should match those that were passed during fit.\n{problem}")
        if n_cols == n_features and feature_names(known):
            warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
        elif n_cols == n_features and feature_names(given):
            warn(f"X has feature names, but {owner} was fitted without feature names")
    if n_cols != n_features:
        raise ValueError(f"X has {n_cols} features, but {owner} is expecting {n_features} features as input.")
