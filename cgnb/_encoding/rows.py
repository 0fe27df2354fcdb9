"""Reads a single row, in the forms that `predict_one` and `learn_one` take, and splits a short table into such rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn, cast

import numpy as np

from .._data.batch import Schema
from .._data.checks import check_weights, is_missing, require_host, shown
from .._data.columns import array_column, object_array
from .._data.frames import read_short_frame
from .._data.input import is_sparse
from .._data.names import check_columns, feature_names, names_in_row
from .._runtime.warnings import quiet
from .matching import find_keys_of_columns
from .reader import Reader

# Cells keep these types, since widening one changes how it compares with a category or a threshold.
NARROW_FLOATS = np.float16, np.float32
FEW_LISTED_ROWS = 256  # A longer list is read as a table, which is scored on threads and without the GIL.


def is_one_row(X: object) -> bool:
    """Return whether X is a single row, and not a table."""
    if isinstance(X, list | tuple):
        return bool(X) and not isinstance(X[0], list | tuple | Mapping) and not getattr(X[0], "ndim", 0)
    return isinstance(X, Mapping) or getattr(X, "ndim", 2) == 1


def only_row(X: object) -> object:
    """Return the row of a list, array or sparse matrix that has just one, or else None."""
    if type(X) is np.ndarray:
        return X[0] if X.ndim == 2 and len(X) == 1 else None
    if type(X) is list:
        return X[0] if len(X) == 1 and type(X[0]) in (list, tuple, np.ndarray) else None
    return X if is_sparse(X) and getattr(X, "shape", ())[:-1] == (1,) else None


def few_dicts_or_lists(X: object, takes_lists: bool) -> list[object] | None:
    """Return X if it is a short list of dicts, or with `takes_lists` a short list of lists or tuples, or else None."""
    if type(X) is not list or not 0 < len(X) <= FEW_LISTED_ROWS:
        return None
    types = set(map(type, X))
    are_dicts = all(issubclass(kind, dict) for kind in types)
    return X if are_dicts or (takes_lists and types <= {list, tuple}) else None


def few_frame_rows(X: object, schema: Schema, raw: bool) -> list[object] | None:
    """Return the rows of a short frame as sequences of the model's cells, or None for any other X.

    It is None too unless the columns are named exactly. A table can then match them, or say what is wrong.
    """
    if (found := read_short_frame(X)) is None:
        return None
    names, rows = found
    columns = schema.columns or tuple(range(schema.n_features))
    if names == columns:
        return rows
    places = {name: j for j, name in enumerate(names)}
    if raw:  # A raw table may have other columns too, and in any order.
        matches = feature_names(columns) and all(name in places for name in columns)
    else:
        matches = tuple(name for name in names if name not in schema.targets) == columns
    if not matches or len(places) < len(names):
        return None
    chosen = [places[name] for name in columns]
    return [[row[j] for j in chosen] for row in rows]


def only_item(column: object) -> object:
    """Return the item of a list, array or Series that has just one, or else None."""
    if type(column) is np.ndarray:
        return column.item() if column.shape == (1,) and column.dtype.kind not in "mM" else None
    if getattr(column, "shape", None) == (1,) and hasattr(column, "to_list"):
        column = column.to_list()
    return column[0] if type(column) is list and len(column) == 1 else None


def first_schema(x: Any) -> Schema:
    """Return the schema that a first row gives a new model, for a row that is not a dict."""
    if is_sparse(x):
        return Schema(x.shape[-1])
    _check_flat(x)
    return Schema(len(x), feature_names(names_in_row(x)))


def sparse_row(x: Any, owner: str, schema: Schema) -> object:
    """Return a copy of a sparse row as a CSR matrix of shape (1, n_features), with duplicates added up."""
    if x.shape[:-1] not in ((), (1,)):
        _refuse(x)
    check_columns(owner, schema.n_features, None, x.shape[-1], None)
    row = x.reshape(1, -1).tocsr(copy=True)
    row.check_format()
    row.sum_duplicates()
    return row


def cells_of(x: object, reader: Reader, schema: Schema, skips_missing: bool) -> list[object] | dict[object, object]:
    """Return the cells of a row that is not sparse, in the model's order. A dict of counts stays a dict."""
    if isinstance(x, Mapping):
        return _read_dict(x, reader, schema, skips_missing)
    if reader.takes_texts(schema) and (isinstance(x, str | bytes) or (not hasattr(x, "__len__") and is_missing(x))):
        return [_to_python(x)]
    _check_flat(x)
    cells, names = _cells_in(x), names_in_row(x)
    if names is not None and names != schema.columns:
        if reader.raw and feature_names(schema.columns) and feature_names(names) and len(set(names)) == len(names):
            return _read_dict(dict(zip(names, cells, strict=True)), reader, schema, skips_missing=False)
        cells = [cell for name, cell in zip(names, cells, strict=True) if name not in schema.targets]
        names = tuple(name for name in names if name not in schema.targets)
        with quiet():  # A single row needs no names, so there is no warning.
            check_columns(reader.owner, schema.n_features, schema.columns, len(names), names)
    check_columns(reader.owner, schema.n_features, None, len(cells), None)
    return cells


def weight_in_row(x: Any, name: str | None, needed: bool) -> object:
    """Return the row's cell in the column `name`, which gave training its weights, or else 1.

    If the weight is `needed`, a row without that column is refused.
    """
    if name is None:
        return 1.0
    cells = x if isinstance(x, Mapping) else dict(zip(names_in_row(x) or (), x, strict=False))
    if needed and name not in cells:
        raise ValueError(f"Training took its weights from the column {shown(name)}, which this row lacks. Pass weight.")
    weights = check_weights(array_column(object_array([cells.get(name, 1.0)])), 1).values
    return 1.0 if weights is None else float(weights[0])


def _cells_in(x: Any) -> list[object]:
    """Return the cells of a flat row as a list."""
    dtype = getattr(x, "dtype", None)
    if dtype in NARROW_FLOATS:
        cells = list(np.asarray(x))
    elif hasattr(x, "tolist") and getattr(dtype, "kind", "m") not in "mM":
        cells = x.tolist()
    else:
        cells = list(x)
    return list(map(_to_python, cells))


def _to_python(cell: object) -> object:
    """Return a NumPy scalar as a Python number or string, which compiled code reads. A narrow float stays as it is."""
    plain = isinstance(cell, np.generic) and cell.dtype.kind in "biufU" and cell.dtype not in NARROW_FLOATS
    return cast(np.generic, cell).item() if plain else cell


def _refuse(x: object) -> NoReturn:
    got = f"shape {x.shape}" if hasattr(x, "shape") else shown(x)
    raise ValueError(f"Expected one row: a list, tuple, 1-D array, Series, dict or sparse row; got {got}.")


def _check_flat(x: object) -> None:
    """Raise an error unless x is a sequence of one dimension that is not on a GPU."""
    require_host(x, "x")
    if isinstance(x, str | bytes | set) or not hasattr(x, "__len__") or getattr(x, "ndim", 1) != 1:
        _refuse(x)


def _read_dict(
    x: Mapping[object, object], reader: Reader, schema: Schema, skips_missing: bool
) -> list[object] | dict[object, object]:
    """Return a dict's cells in the model's order, with None for an absent one. A dict of counts stays a dict."""
    if reader.absent_zeros:
        return {key: _to_python(cell) for key, cell in x.items() if key not in schema.targets}
    keys = find_keys_of_columns(list(x), schema, reader.raw)
    if not skips_missing and None in keys:
        for j, key in enumerate(keys):
            if key is None and j not in schema.unread:
                raise ValueError(f"The row is missing the feature {schema.columns[j] if schema.columns else j!r}.")
    return [None if key is None else _to_python(x[key]) for key in keys]
