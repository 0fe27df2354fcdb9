"""Wraps one column of NumPy, pandas, polars or Arrow so that compiled code can read it, mostly without a copy."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .._runtime.dispatch import compiled
from .aliases import Array

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from .._runtime.compiled import ChunkedColumn as Column
else:
    Column = compiled.ChunkedColumn


def is_arrow(X: object) -> bool:
    """Return whether X exports Arrow data. pandas is left out, since its export copies and needs pyarrow."""
    exports = hasattr(type(X), "__arrow_c_stream__") or hasattr(type(X), "__arrow_c_array__")
    return exports and not hasattr(X, "iloc")


def values_of(column: Column) -> Column:
    """Return the column that has the type of the cells: the dictionary of a dictionary-encoded one, or itself."""
    return column if column.dictionary is None else column.dictionary


def dtype_of(column: Column) -> np.dtype:
    """Return the NumPy type of a column's cells, or float64 for a type that NumPy lacks."""
    values = values_of(column)
    return np.dtype(bool if values.holds == "bools" else values.dtype)


def array_column(array: Array, mask: Array | None = None) -> Column:
    """Return a column of a 1-D array. `mask` has the same shape, and is True where a value is missing."""
    if array.dtype.kind in "cT":  # These are complex numbers and NumPy's strings of variable width.
        array = array.astype(object)
    elif array.dtype.kind == "f" and array.itemsize > 8:
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    if mask is None or not mask.any():
        return compiled.column_of(array)
    return compiled.column_of(array, ~np.packbits(mask, bitorder="little"))


def object_array(cells: Iterable[object]) -> Array:
    """Return a 1-D array of objects, even if the cells are sequences."""
    return np.fromiter(cells, object)


def pandas_column(values: pd.api.extensions.ExtensionArray | Array) -> Column:
    """Return a column of the array inside a pandas Series."""
    if isinstance(values, np.ndarray):
        return array_column(values)
    if getattr(values.dtype, "storage", None) == "pyarrow":
        return pyarrow_column(values.__arrow_array__())
    if hasattr(values, "categories"):
        return compiled.column_of(values.codes, None, array_column(np.asarray(values.categories)))
    if hasattr(values, "to_timestamp"):  # It holds periods.
        return array_column(np.asarray(values.to_timestamp()))
    if getattr(values, "tz", None) is not None:
        return array_column(np.asarray(values.tz_convert(None)))
    if hasattr(values, "_mask"):  # pandas has no public names for the two arrays of a nullable type.
        return array_column(values._data, values._mask)
    return array_column(np.asarray(values))


def pyarrow_column(chunks: object) -> Column:
    """Return a column of a pyarrow ChunkedArray."""
    if hasattr(chunks, "__arrow_c_stream__"):
        return arrow_column(chunks)
    table = sys.modules["pyarrow"].table([chunks], names=[""])  # Before pyarrow 16, only a table is a stream.
    return compiled.ArrowStream(table).read_table()[0]


def polars_column(series: pl.Series) -> Column:
    """Return a column of a polars Series."""
    if str(series.dtype) == "Object":  # Arrow would export the objects' addresses.
        return array_column(object_array(series))
    try:
        return arrow_column(series)
    except OSError:  # Early versions of polars export a categorical only within a frame.
        return compiled.ArrowStream(series.to_frame()).read_table()[0]


def arrow_column(source: object) -> Column:
    """Return a column of any object that exports one Arrow array or a stream of them."""
    return compiled.ArrowStream(source).read_column()


def read_column(values: object) -> Column | None:
    """Return a column of Arrow data or of a pandas extension type, or None for what NumPy can read."""
    if isinstance(values, Column):
        return values
    if hasattr(values, "factorize") and hasattr(values, "dtype"):
        return None if isinstance(values.dtype, np.dtype) else pandas_column(getattr(values, "array", values))
    if is_arrow(values) and not hasattr(values, "columns"):
        column = polars_column(values) if hasattr(values, "to_frame") else arrow_column(values)
        return None if column.holds == "nested values" else column
    return None
