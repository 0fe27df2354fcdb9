"""One column of NumPy, pandas, polars or Arrow, as the kernels read it: in the buffers that it already has."""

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
    exports = hasattr(type(X), "__arrow_c_stream__") or hasattr(type(X), "__arrow_c_array__")
    return exports and not hasattr(X, "iloc")


def values_of(column: Column) -> Column:
    """What says the type of its cells: its dictionary, if it has one."""
    return column if column.dictionary is None else column.dictionary


def dtype_of(column: Column) -> np.dtype:
    """float64 for a type that NumPy lacks."""
    values = values_of(column)
    return np.dtype(bool if values.holds == "bools" else values.dtype)


def array_column(array: Array, skips_missing: Array | None = None) -> Column:
    if array.dtype.kind in "cT":  # complex numbers and NumPy's variable strings
        array = array.astype(object)
    elif array.dtype.kind == "f" and array.itemsize > 8:
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    if skips_missing is None or not skips_missing.any():
        return compiled.column_of(array)
    return compiled.column_of(array, ~np.packbits(skips_missing, bitorder="little"))


def object_array(cells: Iterable[object]) -> Array:
    """One dimension, even if the cells are sequences."""
    return np.fromiter(cells, object)


def pandas_column(values: pd.api.extensions.ExtensionArray) -> Column:
    if getattr(values.dtype, "storage", None) == "pyarrow":
        return pyarrow_column(values.__arrow_array__())
    if hasattr(values, "categories"):
        return compiled.column_of(values.codes, None, array_column(np.asarray(values.categories)))
    if hasattr(values, "to_timestamp"):  # periods
        return array_column(np.asarray(values.to_timestamp()))
    if getattr(values, "tz", None) is not None:
        return array_column(np.asarray(values.tz_convert(None)))
    if hasattr(values, "_mask"):  # nullable numbers and bools, whose two arrays pandas offers under no other names
        return array_column(values._data, values._mask)
    return array_column(np.asarray(values))


def pyarrow_column(chunks: object) -> Column:
    if hasattr(chunks, "__arrow_c_stream__"):
        return arrow_column(chunks)
    table = sys.modules["pyarrow"].table([chunks], names=[""])  # before pyarrow 16, only a table is a stream
    return compiled.ArrowStream(table).read_table()[0]


def polars_column(series: pl.Series) -> Column:
    if str(series.dtype) == "Object":  # Arrow would get their addresses
        return array_column(object_array(series))
    try:
        return arrow_column(series)
    except OSError:  # early versions stream a categorical only within a frame, which joins its chunks
        return compiled.ArrowStream(series.to_frame()).read_table()[0]


def arrow_column(source: object) -> Column:
    return compiled.ArrowStream(source).read_column()


def read_column(values: object) -> Column | None:
    """A column of Arrow, or of pandas in a type of its own. None for anything that NumPy reads as well."""
    if isinstance(values, Column):
        return values
    if hasattr(values, "factorize") and hasattr(values, "dtype"):
        return None if isinstance(values.dtype, np.dtype) else pandas_column(getattr(values, "array", values))
    if is_arrow(values) and not hasattr(values, "columns"):
        column = polars_column(values) if hasattr(values, "to_frame") else arrow_column(values)
        return None if column.holds == "nested values" else column
    return None
