"""Reads a flat list, array or Series of strings as a table with one column of free text."""

from __future__ import annotations

from collections.abc import Mapping, Sized

import numpy as np

from .checks import is_masked, is_missing, shown
from .columns import Column, array_column, object_array, read_column, values_of
from .frames import FrameTable
from .names import Columns
from .tables import Table


def read_texts(X: object, is_trained: bool, columns: Columns) -> Table | None:
    """Return X as a table of one text column if it is flat and holds a string, or else None.

    For a model that `is_trained`, the table takes that model's `columns`, and X may hold only missing values. Otherwise
    a Series gives its name to the column.
    """
    if is_trained and isinstance(X, str):
        raise TypeError(
            f"X is the single string {shown(X)}. Put it in a list, or pass it to a call such as predict_one."
        )
    if (column := _flat_column(X)) is None or is_named_row(X, columns):
        return None
    if not _holds_text(column) and not (is_trained and all(map(is_missing, column))):
        return None
    if not is_trained:
        name = getattr(X, "name", None)
        columns = (name,) if type(name) is str and name else None
    table = FrameTable([column]).set_names(columns)
    table.is_text = True
    return table


def is_named_row(X: object, columns: Columns) -> bool:
    """Return whether X is a pandas Series or a named tuple that has a cell under the first column's name."""
    names = getattr(X, "index", ()) if hasattr(X, "iloc") else getattr(X, "_fields", ())
    return columns is not None and isinstance(columns[0], str) and columns[0] in names


def _flat_column(X: object) -> Column | None:
    """Return X as a column if it has one dimension, or else None."""
    if isinstance(X, list | tuple):
        is_flat = X and (isinstance(X[0], str | bytes) or not isinstance(X[0], Sized))
        return array_column(object_array(X)) if is_flat else None
    if isinstance(X, Mapping) or not hasattr(X, "__array__") or hasattr(X, "columns") or getattr(X, "ndim", 1) != 1:
        return None
    if (column := read_column(X)) is not None:
        return column
    array = np.asarray(X)
    return array_column(array, np.ma.getmaskarray(X) if is_masked(X) else None) if array.ndim == 1 else None


def _holds_text(column: Column) -> bool:
    """Return whether the column's type is text, or it has Python objects among which is a string."""
    values = values_of(column)
    if values.holds == "objects":
        return any(isinstance(cell, str | bytes) for cell in values)
    return values.holds in ("text", "bytes")
