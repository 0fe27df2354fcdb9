"""pandas and polars frames as tables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._runtime.dispatch import kernels
from .checks import Array
from .tables import ArrayTable, Columns, Table

# Fetching a pandas column costs about as much as copying this many of its cells.
SHORT_COLUMN = 4096


def is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc") and hasattr(X, "columns")


def is_polars(X: Any) -> bool:
    return hasattr(X, "get_columns")


def columns_of(X: Any) -> Columns:
    """A frame's column names, if each is text or an integer."""
    names = getattr(X, "column_names", None) if not is_pandas(X) and not is_polars(X) else X.columns
    if names is None:
        return None
    names = names.tolist() if hasattr(names, "tolist") else names
    if all(isinstance(name, str | int | np.integer) for name in names):
        return tuple(str(name) if isinstance(name, str) else int(name) for name in names)
    return None


def series_of(frame: Any) -> list[Any]:
    return frame.get_columns() if is_polars(frame) else [series for _, series in frame.items()]


def values_of(series: Any, start: int, stop: int) -> Array:
    if not hasattr(series, "iloc"):
        return series.slice(start, stop - start).to_numpy()
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()[start:stop]
    part = series.iloc[start:stop]
    return part.to_numpy(np.float64, na_value=np.nan) if part.dtype.kind in "biuf" else np.asarray(part)


def is_plain(series: Any) -> bool:
    """Whether the whole column is a view that the kernels can read."""
    if hasattr(series, "iloc"):
        return isinstance(series.dtype, np.dtype) and kernels.readable(series.to_numpy())
    whole = series.null_count() == 0 and series.n_chunks() == 1 and series.dtype.is_numeric()
    return whole and kernels.readable(values_of(series, 0, 1))


class FrameTable(Table):
    def __init__(self, frame: Any) -> None:
        self.series = series_of(frame)
        self.n_rows, self.n_cols = frame.shape
        self.in_place = all(map(is_plain, self.series))

    def part(self, start: int, stop: int) -> list[Array]:
        return [self.from_array(values_of(series, start, stop), start, j) for j, series in enumerate(self.series)]

    def raw_column(self, j: int) -> Iterable[Any]:
        return self.series[j]


class ShortFrameTable(Table):
    """A pandas frame that is cheaper to copy by rows than to take apart."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.n_rows, self.n_cols = frame.shape

    def part(self, start: int, stop: int) -> Any:
        array = (self.frame if stop - start == self.n_rows else self.frame.iloc[start:stop]).to_numpy()
        if array.dtype.kind in "biuf":
            return self.from_array(array, start)
        columns = FrameTable(self.frame)  # mixed types: each column knows its own
        columns.columns = self.columns
        return columns.part(start, stop)


def read_frame(frame: Any) -> Table:
    if is_pandas(frame) and 0 not in frame.shape:
        if np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1].to_numpy()) if len(frame) > 256 else False:
            return ArrayTable(frame.to_numpy())  # one array underneath
        if len(frame) < SHORT_COLUMN:
            return ShortFrameTable(frame)
    return FrameTable(frame)
