"""Tables whose columns may hold anything: numbers, bools, text or categories."""

from __future__ import annotations

from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._runtime.dispatch import kernels
from .checks import Array, is_date, is_missing, shown
from .frames import is_pandas, is_polars, series_of, values_of
from .tables import ArrayTable, ListTable, Table, cells_of, same_length

Level = str | bool | int | float


class Column(NamedTuple):
    """Row i holds values[i], or if there are `distinct` values, distinct[values[i]]. NaN and None are missing."""

    values: Array
    distinct: list[Any] | None = None
    kind: str | None = None  # what its type suggests, if that is not left to its first value

    def coded(self) -> tuple[Array, list[Any]]:
        if self.distinct is not None:
            return self.values, self.distinct
        distinct, codes = np.unique(self.values, return_inverse=True)
        return codes, [None if value != value else value for value in distinct.tolist()]


def kind_of(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "bernoulli"
    return "gaussian" if isinstance(value, Number) else "categorical"


def level_of(value: Any) -> Level:
    """A category in a form that a model file keeps. 2 and 2.0 are one, since a gap turns integers into floats."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return int(value) if float(value).is_integer() else float(value)
    return str.__str__(value) if isinstance(value, str) else str(value)


class RawTable(Table):
    def __init__(self, X: Any, source: Table) -> None:
        """`source` is X as the numeric models would read it."""
        self.source = source
        self.n_rows, self.n_cols, self.columns = source.n_rows, source.n_cols, source.columns
        self.series: Any = series_of(X) if is_pandas(X) or is_polars(X) else None
        if isinstance(source, ListTable):
            rows = [same_length(cells_of(row, i), i, self.n_cols) for i, row in enumerate(source.rows)]
            self.series = list(zip(*rows, strict=True))

    def column(self, j: int) -> Column:
        if self.series is None:
            assert isinstance(self.source, ArrayTable)
            values, mask = self.source.array[:, j], self.source.mask
            return self.from_values(values if mask is None else np.where(mask[:, j], np.array(None), values), j)
        series = self.series[j]
        if isinstance(series, tuple):
            return self.from_objects(series, j)
        if hasattr(series, "iloc") and series.dtype.kind in "OU" and not isinstance(series.dtype, np.dtype):
            codes, distinct = series.factorize()  # text, or a categorical: only the levels that occur
            column = self.from_objects([*distinct.tolist(), None], j, codes)
            return column._replace(kind="categorical" if hasattr(series, "cat") else None)
        if getattr(series.dtype, "kind", None) == "M":
            self.refuse_dates(j)
        column = self.from_values(values_of(series, 0, self.n_rows), j)
        if getattr(series.dtype, "kind", None) in ("i", "u") and column.values.dtype.kind == "f":
            return self.from_objects(series.tolist(), j)  # nullable integers may be too large for floats
        return column._replace(kind="bernoulli") if getattr(series.dtype, "kind", None) == "b" else column

    def from_values(self, values: Array, j: int) -> Column:
        if values.dtype.kind in "mM":
            self.refuse_dates(j)
        if values.dtype.kind in "biuf":
            return Column(self.from_array(values, 0, j), None, "bernoulli" if values.dtype.kind == "b" else "gaussian")
        return self.from_objects(values.tolist(), j)

    def from_objects(self, cells: Any, j: int, rows: Array | None = None) -> Column:
        """`rows`, if given, picks each row's cell."""
        try:
            codes, distinct, _ = kernels.distinct_objects(cells)
        except TypeError:
            i = next(i for i, cell in enumerate(cells) if cell.__hash__ is None)
            if not is_missing(cells[i]):
                self.number(cells[i], i, j)
            codes, distinct, _ = kernels.distinct_objects([None if is_missing(cell) else cell for cell in cells])
        codes = codes if rows is None else codes[rows]
        for c, value in enumerate(distinct):
            if type(value) is not str and is_missing(value):
                distinct[c] = None
            elif type(value) is not str and is_date(value):
                self.refuse_dates(j)
            elif isinstance(value, complex | np.complexfloating):
                self.number(value, int(np.argmax(codes == c)), j)
        return Column(codes, distinct)

    def refuse_dates(self, j: int) -> None:
        raise ValueError(f"X holds dates or durations in {self.column_name(j)}: convert them to numbers, or drop it.")

    def numbers_in(self, column: Column, j: int, kind: str) -> Array:
        """A column that must hold numbers, with NaN for the missing ones."""
        if column.distinct is None:
            return column.values
        for c, value in enumerate(column.distinct):
            if value is not None and not isinstance(value, Number | np.bool_):
                place = self.place(int(np.argmax(column.values == c)), j)
                raise ValueError(f"X holds {shown(value)} at {place}, but a {kind} column needs numbers or bools.")
        return np.array([self.number(value, 0, j) for value in column.distinct])[column.values]


class ColumnTable(Table):
    """Some columns of a raw table, from row `first` on, as numbers. Messages name their places in the whole."""

    in_place = True

    def __init__(self, raw: Table, arrays: list[Array], places: list[int] | None = None, first: int = 0) -> None:
        self.raw, self.arrays, self.places, self.first = raw, arrays, places or range(len(arrays)), first
        self.n_rows, self.n_cols = len(arrays[0]), len(arrays)

    def part(self, start: int, stop: int) -> list[Array]:
        return [array[start:stop] for array in self.arrays]

    def column_name(self, j: int) -> str:
        return self.raw.column_name(self.places[j])

    def place(self, i: int, j: int) -> str:
        return super().place(self.first + i, j)
