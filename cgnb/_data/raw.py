"""Tables whose columns may hold anything: numbers, bools, text or categories."""

from __future__ import annotations

from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._runtime.dispatch import kernels
from .checks import Array, is_date, is_missing, shown
from .tables import Table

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
    def __init__(self, X: object, source: Table) -> None:
        """`source` is X as the numeric models would read it."""
        self.source = source
        self.n_rows, self.n_cols, self.columns = source.n_rows, source.n_cols, source.columns

    def column(self, j: int) -> Column:  # type: ignore[override]
        column = self.source.readable_column(j)
        kind = {"numbers": "gaussian", "bools": "bernoulli", "categories": "categorical"}.get(column.holds)
        if (view := column.view(0, self.n_rows)) is not None:
            return Column(view, None, kind)
        found = kernels.Distinct(column)
        codes, distinct = found.encode(0, self.n_rows), [None, *found.cells(0)]
        for c, value in enumerate(distinct):
            if is_missing(value):
                distinct[c] = None
            elif is_date(value):
                self.refuse_dates(j)
            elif isinstance(value, complex | np.complexfloating) or value.__hash__ is None:
                self.number(value, int(np.argmax(codes == c)), j)
        return Column(codes, distinct, kind)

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
