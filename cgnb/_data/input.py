"""Recognises which container X is, and wraps it in the matching kind of `Table`."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Mapping

import numpy as np

from .checks import require_host, shown
from .frames import read_frame
from .tables import ArrayTable, ListTable, Records, SparseTable, Table, read_array

# Each kind of lazy table is recognised by a method that only it has, and has its own advice.
LAZY_TABLES = {
    "map_partitions": "Use cgnb.dask.fit and cgnb.dask.predict, or pass X.compute().",
    "sink_parquet": "Pass X.collect(), or stream it with X.collect_batches().",
    "scanner": "Stream it with X.scanner().to_reader().",
    "scan_batches": "Stream it with X.to_reader().",
    "iter_batches": "Stream it with X.iter_batches().",
}


def is_sparse(X: object) -> bool:
    """Return whether X is a SciPy sparse matrix or array, without importing SciPy."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def refuse_lazy(X: object) -> None:
    """Raise a TypeError if X is a query or a data set that has not been read yet."""
    for method, advice in LAZY_TABLES.items():
        if hasattr(type(X), method):
            raise TypeError(f"X is a lazy {type(X).__name__}, which holds no rows yet. {advice}")


def read_table(X: object, keep_sparse: bool = False, targets: Collection[str] = ()) -> Table:
    """Return X as a table, which may be empty. The columns named in `targets` are set aside.

    With `keep_sparse`, a large pandas frame of sparse columns becomes a sparse table.
    """
    table: Table
    if type(X) is np.ndarray:
        table = ArrayTable(X)
    elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        table = Records(X, targets)
    elif isinstance(X, list | tuple):
        table = ListTable(X if type(X) is list else list(X))
    elif isinstance(X, Table):  # It is a stream that was collected.
        table = X
    elif is_sparse(X):
        table = SparseTable(X)
    elif isinstance(X, str | os.PathLike) or hasattr(X, "readline"):
        raise TypeError(
            f"X is {shown(X)}, but cgnb opens no files. Read it with the read_csv of pandas, polars or DuckDB, and "
            "pass the table."
        )
    else:
        require_host(X, "X")
        refuse_lazy(X)
        table = read_frame(X, keep_sparse, targets) or read_array(X)
    return table


def check_not_empty(n_rows: int, n_cols: int) -> None:
    """Raise scikit-learn's ValueError if a table has no rows or no columns."""
    if not n_rows or not n_cols:
        what = "0 feature(s)" if n_rows else "no rows: 0 sample(s)"
        raise ValueError(f"X has {what} (shape={(n_rows, n_cols)}) while a minimum of 1 is required.")
