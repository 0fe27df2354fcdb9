"""Recognises X, and checks it against the columns that a model was trained on."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from .._runtime.reporting import warn
from .checks import shown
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


def read_table(X: object, keep_sparse: bool = False) -> Table:
    table: Table
    if type(X) is np.ndarray:
        table = ArrayTable(X)
    elif isinstance(X, list | tuple):
        table = ListTable(X if type(X) is list else list(X))
    elif is_sparse(X):
        table = SparseTable(X)
    else:
        refuse_lazy(X)
        table = read_frame(X, keep_sparse) or read_array(X)
    if not table.n_rows or not table.n_cols:
        what = "0 feature(s)" if table.n_rows else "no rows: 0 sample(s)"
        raise ValueError(f"X has {what} (shape={(table.n_rows, table.n_cols)}) while a minimum of 1 is required.")
    return table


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


def one_row(x: object, owner: str, n_features: int, known: Columns, gaps: bool) -> list[object]:
    """The cells of a single row, in the model's order."""
    if isinstance(x, Mapping):
        return _by_name(x, known or range(n_features), gaps)
    if isinstance(x, str | bytes | set) or not hasattr(x, "__len__") or getattr(x, "ndim", 1) != 1:
        got = f"shape {x.shape}" if hasattr(x, "shape") else shown(x)
        raise ValueError(f"Expected one row: a list, tuple, 1-D array, Series or dict; got {got}.")
    if hasattr(x, "iloc") and hasattr(x, "index") and feature_names(known):
        names = tuple(x.index.tolist())
        if names != known and any(isinstance(name, str) for name in names):
            check_columns(owner, n_features, known, len(x), names)
    check_columns(owner, n_features, None, len(x), None)
    if hasattr(x, "tolist") and getattr(getattr(x, "dtype", None), "kind", "m") not in "mM":
        return x.tolist()
    return list(cast(Iterable[object], x))


def _by_name(x: Mapping[object, object], names: Sequence[str | int], gaps: bool) -> list[object]:
    present = [name in x for name in names]
    if sum(present) != len(x):
        known = set(names)
        if len(known) != len(names):
            raise ValueError("A dict cannot describe a row of this model, because its feature names repeat.")
        hint = " The model has no feature names, so keys are column numbers." * isinstance(names, range)
        raise ValueError(f"Unknown feature {shown(next(key for key in x if key not in known))}.{hint}")
    if not gaps and not all(present):
        raise ValueError(f"The row is missing the feature {names[present.index(False)]!r}.")
    return [x.get(name) for name in names]
