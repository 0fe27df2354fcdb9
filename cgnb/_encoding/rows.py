"""One row, in the forms that `predict_one` and `learn_one` take."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NoReturn, cast

import numpy as np

from .._data.batch import Schema
from .._data.checks import shown
from .._data.input import check_columns, feature_names, is_sparse
from .._data.tables import Columns

NARROW_FLOATS = np.float16, np.float32  # cells keep these types, which say how a level or a threshold compares


def is_one_row(X: object) -> bool:
    """As opposed to a table."""
    if isinstance(X, list | tuple):
        return bool(X) and not isinstance(X[0], list | tuple) and not getattr(X[0], "ndim", 0)
    return isinstance(X, Mapping) or getattr(X, "ndim", 2) == 1


def only_row(X: object) -> object:
    """The row of a plain table that has just one, or None. The kernels check the shape of a sparse one."""
    if type(X) is np.ndarray:
        return X[0] if X.ndim == 2 and len(X) == 1 else None
    if type(X) is list:
        return X[0] if len(X) == 1 and type(X[0]) in (list, tuple, np.ndarray) else None
    return X if is_sparse(X) and getattr(X, "shape", ())[:-1] == (1,) else None


def only_item(column: object) -> object:
    """The item of a plain list or array that has just one, or None."""
    if type(column) is np.ndarray:
        return column.item() if column.shape == (1,) and column.dtype.kind not in "mM" else None
    return column[0] if type(column) is list and len(column) == 1 else None


def first_schema(x: Any) -> Schema:
    """The columns that a first row fixes."""
    columns: Columns = None
    if isinstance(x, Mapping):
        for key in x:
            if not isinstance(key, str | Integral):
                raise ValueError(f"A row's keys are names or numbers; got {shown(key)}.")
        if set(x) != set(range(len(x))):
            columns = tuple(str(key) if isinstance(key, str) else int(key) for key in x)
    elif hasattr(x, "iloc") and x.ndim == 1:
        columns = feature_names(tuple(x.index.tolist()))
    elif not is_sparse(x):
        _check_flat(x)
    return Schema(x.shape[-1] if is_sparse(x) else len(x), columns)


def sparse_row(x: Any, owner: str, schema: Schema) -> object:
    """As a CSR matrix with no column named twice."""
    if x.shape[:-1] not in ((), (1,)):
        _refuse(x)
    check_columns(owner, schema.n_features, None, x.shape[-1], None)
    row = x.reshape(1, -1).tocsr(copy=True)
    row.check_format()
    row.sum_duplicates()
    return row


def cells_of(x: object, owner: str, schema: Schema, gaps: bool, absent_zeros: bool) -> list[object]:
    """The cells of a row that is not sparse, in the model's order."""
    n_features, known = schema.n_features, schema.columns
    if isinstance(x, Mapping):
        x = {key: cell for key, cell in x.items() if key not in schema.targets} if schema.targets else x
        return _by_name(x, known or range(n_features), gaps or absent_zeros, 0 if absent_zeros else None)
    _check_flat(x)
    if schema.targets and hasattr(x, "iloc") and hasattr(x, "drop"):
        x = x.drop(list(schema.targets), errors="ignore")
    if hasattr(x, "iloc") and hasattr(x, "index") and feature_names(known):
        names = tuple(x.index.tolist())
        if names != known and any(isinstance(name, str) for name in names):
            check_columns(owner, n_features, known, len(names), names)
    dtype = getattr(x, "dtype", None)
    if dtype in NARROW_FLOATS:
        cells = list(np.asarray(x))
    elif hasattr(x, "tolist") and getattr(dtype, "kind", "m") not in "mM":
        cells = x.tolist()
    else:
        cells = list(cast(Iterable[object], x))
    check_columns(owner, n_features, None, len(cells), None)
    return list(map(_plain, cells))


def _plain(cell: object) -> object:
    """The kernels read Python's own numbers and text."""
    plain = isinstance(cell, np.generic) and cell.dtype.kind in "biufU" and cell.dtype not in NARROW_FLOATS
    return cast(np.generic, cell).item() if plain else cell


def _refuse(x: object) -> NoReturn:
    got = f"shape {x.shape}" if hasattr(x, "shape") else shown(x)
    raise ValueError(f"Expected one row: a list, tuple, 1-D array, Series, dict or sparse row; got {got}.")


def _check_flat(x: object) -> None:
    if isinstance(x, str | bytes | set) or not hasattr(x, "__len__") or getattr(x, "ndim", 1) != 1:
        _refuse(x)


def _by_name(x: Mapping[object, object], names: Sequence[str | int], may_lack: bool, absent: object) -> list[object]:
    numbered = isinstance(names, range)  # there may be millions, so they get no dict
    places: dict[object, int] = {} if numbered else {name: j for j, name in enumerate(names)}
    if not numbered and len(places) < len(names):
        raise ValueError("A dict cannot describe a row of this model, because its feature names repeat.")
    cells = [absent] * len(names)
    for key, cell in x.items():
        j = int(key) if numbered and isinstance(key, Integral) else places.get(key, -1)
        if not 0 <= j < len(names):
            hint = " The model has no feature names, so keys are column numbers." * numbered
            raise ValueError(f"Unknown feature {shown(key)}.{hint}")
        cells[j] = _plain(cell)
    if not may_lack and len(x) < len(names):
        raise ValueError(f"The row is missing the feature {next(name for name in names if name not in x)!r}.")
    return cells
