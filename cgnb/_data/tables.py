"""Defines `Table`, through which all other code reads X, and the tables for arrays, lists and sparse matrices.

Compiled code reads a table in place where it can. Otherwise the table is converted a part at a time, so that no whole
copy is made. In this file i is a row and j is a column.
"""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set, Sized
from itertools import chain
from types import MappingProxyType
from typing import TYPE_CHECKING, NoReturn, Self, SupportsFloat, cast

import numpy as np

from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .checks import Array, is_date, is_masked, is_missing, shown
from .columns import Column, array_column, dtype_of, object_array, values_of
from .names import Columns, column_name, names_in_row

if TYPE_CHECKING:
    from scipy.sparse import sparray

    from .checks import Weights
    from .labels import Labels
    from .words import Words

PART_CELLS = 2**20  # This many cells are converted at a time, which is 8 MB of float64.

# No model reads these types of column. Each has the advice that its error gives.
UNREADABLE = {
    "nested values": "give each its own column",
    "opaque values": "cast it to a number, a date or text",
    "run-end encoded values": "decode it",
}


def rows_for(cells: int, width: int) -> int:
    """Return how many rows of that width fit in so many cells, and at least 1.

    It is rounded down to a power of two, like the blocks of compiled code, so that parts end where blocks do.
    """
    return 1 << max(0, (cells // max(width, 1)).bit_length() - 1)


def parses(text: str | bytes | float) -> bool:
    """Return whether `float` accepts the text."""
    try:
        float(text)
    except ValueError:
        return False
    return True


# mypy enforces the abstract method. With ABC as a base, each `isinstance` of a small call would be slower.
class Table:
    """A table has the shape (n_rows, n_cols), and gives its rows as numbers, with NaN for a missing value.

    A subclass sets the shape and implements `part`. It also overrides `column` if it has users' raw cells, and
    otherwise `dtypes` if its type is asked for.
    """

    sparse = False
    columns: Columns = None
    n_rows: int
    n_cols: int
    in_place = False  # whether it is all numbers that compiled code reads without a copy
    first_row = 0  # the number of its first row in a stream, for messages
    targets: Mapping[str, Column] = MappingProxyType({})  # columns that were set aside, as labels or weights
    has_vocabulary = False  # whether its columns are the words of dicts, which may come and go
    is_text = False  # whether X was a flat sequence of strings, so that its one column is free text
    with_index: Table | None = None  # the same rows with the columns that were a pandas index
    weighted_by: str | None = None  # the target that gave the rows their weights

    def set_names(self, columns: Columns) -> Self:
        """Set the names of the columns, and return this table."""
        self.columns = columns
        return self

    @property
    def float_type(self) -> np.dtype:
        """Return the type that holds all its numbers if that is a float type, or else float64."""
        dtype = np.result_type(*self.dtypes())
        return dtype if dtype.kind == "f" else np.dtype(float)

    def dtypes(self) -> set[np.dtype]:
        """Return the types that its columns have."""
        return {dtype_of(self.column(j)) for j in range(self.n_cols)}

    @abstractmethod
    def part(self, start: int, stop: int) -> Array | list[Array]:
        """Return those rows as an array of shape (stop - start, n_cols), or as a list of columns of that length.

        The types are ones that compiled code can read.
        """

    def column(self, j: int) -> Column:
        """Return column j's cells as they were given, numbers or not. Tables of derived numbers have none."""
        raise TypeError(f"A {type(self).__name__} has no raw columns.")

    def sum_moments(self, labels: Labels, weights: Weights, missing: bool) -> tuple[Array, Array] | None:
        """Return the arrays of `Moments` if the rows are summed where they live, as on a GPU, or else None."""
        return None

    def readable_column(self, j: int) -> Column:
        """Return column j, or raise a ValueError if no model can read its type."""
        column = self.column(j)
        if (holds := values_of(column).holds) in UNREADABLE:
            self.refuse_type(holds, j)
        return column

    def refuse_type(self, holds: str, j: int) -> NoReturn:
        raise ValueError(f"X holds {holds} in {self.column_name(j)}: {UNREADABLE[holds]}, or drop it.") from None

    def words(self, j: int) -> Words:
        """Return the words of a column of free text. They are hashed once, however often they are asked for."""
        hashed = vars(self).setdefault("hashed_words", {})
        if j not in hashed:
            from .words import NotTextError, Words  # Only raw tables need this module.

            try:
                hashed[j] = Words.of(self.readable_column(j))
            except NotTextError:
                self.refuse_type("nested values", j)
        return hashed[j]

    def pairs_and_grams(self, j: int, wants_pairs: bool, wants_grams: bool) -> tuple[Words, Words]:
        """Return the pairs of words and the 4-grams of a column that `words` has accepted. They too are hashed once."""
        hashed = vars(self).setdefault("hashed_openings", {})
        if (j, wants_pairs, wants_grams) not in hashed:
            from .words import Words

            hashed[j, wants_pairs, wants_grams] = Words.pairs_and_grams(self.column(j), wants_pairs, wants_grams)
        return hashed[j, wants_pairs, wants_grams]

    def numbers(self, j: int, start: int, stop: int) -> Array:
        """Return those rows of column j as numbers, with shape (stop - start,)."""
        if values_of(column := self.readable_column(j)).holds in ("dates", "durations"):
            self.refuse_dates(j)
        return column.numbers(start, stop, lambda cell, i: self.number(cell, i, j))

    def parts(self) -> Iterable[tuple[int, compiled.Rows]]:
        """Return the parts that compiled code reads, each with the number of its first row."""
        if self.in_place or self.n_rows * self.n_cols <= PART_CELLS:
            return [(0, compiled.Dense(self.part(0, self.n_rows)))]
        return ((start, compiled.Dense(self.part(start, stop))) for start, stop in self.spans(PART_CELLS))

    def arrange(self, n_jobs: int | None, *, distinct: bool = True, ordered: bool = False) -> Table:
        """Return a table whose `parts` have each sparse row's entries in distinct columns, or also in order, if asked.

        What is not asked for is not checked. Without this call the columns are distinct, in any order.
        """
        return self

    def spans(self, cells: int, first: int = 0) -> Iterator[tuple[int, int]]:
        """Return the start and stop of runs of rows from row `first` on, each of about so many cells."""
        step = rows_for(cells, self.n_cols)
        return ((start, min(start + step, self.n_rows)) for start in range(first, self.n_rows, step))

    def dense(self, start: int, stop: int) -> Array:
        """Return those rows as a float64 array of shape (stop - start, n_cols)."""
        part = self.part(start, stop)
        return np.array(part, np.float64).T if isinstance(part, list) else np.asarray(part, np.float64)

    def blocks(self, cells: int = PART_CELLS, first: int = 0) -> Iterator[tuple[int, Array]]:
        """Return unchecked float64 blocks of rows for NumPy to work on, each with the number of its first row."""
        return ((start, self.dense(start, stop)) for start, stop in self.spans(cells, first))

    def take(self, rows: Array) -> Table:
        """Return a table with a copy of those rows, whose numbers are in ascending order."""
        out = np.empty((len(rows), self.n_cols))
        for start, block in self.blocks():
            low, high = np.searchsorted(rows, [start, start + len(block)])
            out[low:high] = block[rows[low:high] - start]
        return ArrayTable(out)

    def find(self, test: Callable[[Array], Array], first: int = 0) -> Iterator[tuple[int, int, float]]:
        """Yield the row, column and value of the first cell from row `first` on that meets the test, if one does."""
        for start, block in self.blocks(first=first):
            if (found := test(block)).any():
                i, j = np.argwhere(found)[0]
                yield start + i, j, block[i, j]
                return

    def check_cells(self, first: int, skips_missing: bool) -> None:
        """Raise a ValueError for the first infinity from that row on, or NaN unless it is skipped."""
        for i, j, value in self.find(np.isinf if skips_missing else lambda x: ~np.isfinite(x), first):
            what = "NaN (a missing value)" if value != value else "infinity, or a value too large for float64,"
            raise ValueError(f"X contains {what} at {self.place(i, j)}.")

    def check_above(self, low: float, owner: str) -> None:
        """Raise a ValueError for the first number that is at most `low`. `owner` names the estimator."""
        for i, j, value in self.find(lambda x: x <= low):
            raise ValueError(f"Negative values in data passed to {owner}: X holds {value} at {self.place(i, j)}.")

    def column_name(self, j: int) -> str:
        return column_name(self.columns, j)

    def place(self, i: int, j: int) -> str:
        """Return how a message refers to a cell."""
        return f"row {self.first_row + i}, {self.column_name(j)}"

    def number(self, cell: object, i: int, j: int, row: Sequence[object] = ()) -> float:
        """Return a cell that compiled code could not read as a float, or raise an error that says what it is."""
        if is_missing(cell):
            return np.nan
        if isinstance(cell, str | bytes):
            self.refuse_text(cell, i, j, row)
        if isinstance(cell, complex | np.complexfloating):
            raise ValueError(f"Complex data not supported: X holds {shown(cell)} at {self.place(i, j)}.")
        if is_date(cell):
            raise ValueError(f"X holds a date or a duration at {self.place(i, j)}: convert it to a number first.")
        if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0:
            raise ValueError(f"X must have 2 dimensions, but {self.place(i, j)} holds a sequence.")
        try:
            return float(cast(SupportsFloat, cell))
        except OverflowError:
            return np.inf
        except TypeError as error:
            raise TypeError(f"X holds {shown(cell)} at {self.place(i, j)}: {error}") from None

    def refuse_dates(self, j: int) -> NoReturn:
        raise ValueError(f"X holds dates or durations in {self.column_name(j)}: use MixedNB or WeightedNB, or drop it.")

    def refuse_text(self, cell: object, i: int, j: int, row: Sequence[object]) -> NoReturn:
        """Raise a ValueError for text where a number is needed.

        One stray "?" makes a CSV reader turn a whole column into text, so the message names such a cell if there is
        one.
        """
        suspects = [c for c, other in enumerate(row) if isinstance(other, str | bytes)] or [j]
        strays = (
            (r, c, other)
            for c in suspects
            for r, other in enumerate(self.column(c))
            if isinstance(other, str | bytes) and not parses(other)
        )
        i, j, cell = next(strays, (i, j, cell))
        raise ValueError(f"X holds the text {shown(cell)} at {self.place(i, j)}, where a number is needed.")

    def convert_lists(self, rows: list[object], start: int) -> Array:
        """Return rows of Python objects, of which the first is row `start`, with shape (len(rows), n_cols)."""
        out = np.empty((len(rows), self.n_cols))
        # Compiled code reads plain numbers, and returns the first row that it cannot read.
        i = compiled.read_lists(rows, 0, out)
        while i < len(rows):
            row = check_row_length(cells_of(rows[i], start + i), start + i, self.n_cols)
            out[i] = [self.number(cell, start + i, j, row) for j, cell in enumerate(row)]
            i = compiled.read_lists(rows, i + 1, out)
        return out

    def convert_array(self, array: Array, start: int) -> Array:
        """Return a 2-D array, whose first row is row `start`, in a type that compiled code can read."""
        if array.dtype.kind in "mM":
            self.refuse_dates(0)
        if array.dtype.kind not in "biuf":
            return self.convert_lists(array.tolist(), start)
        if compiled.readable(array):
            return array
        with np.errstate(over="ignore"):
            return array.astype(np.float64)


def cells_of(row: object, i: int) -> Sequence[object]:
    """Return the cells of row i, or raise a ValueError if it is not a sequence."""
    if isinstance(row, list | tuple):
        return row
    if isinstance(row, str | bytes | Mapping | Set) or not isinstance(row, Sized) or getattr(row, "ndim", 1) == 0:
        hint = " Reshape your data to a list of rows." if i == 0 else ""
        if i == 0 and isinstance(row, str):
            hint += " A list of texts suits MixedNB and WeightedNB, if text is their only column."
        raise ValueError(f"X must be 2-dimensional, but row {i} is {shown(row)} and not a sequence of numbers.{hint}")
    return list(cast(Iterable[object], row))


def check_row_length(row: Sequence[object], i: int, n_cols: int) -> Sequence[object]:
    """Return row i, or raise a ValueError if it does not have `n_cols` cells."""
    if len(row) != n_cols:
        raise ValueError(f"X is ragged: row {i} has {len(row)} values, but row 0 has {n_cols}.")
    return row


class ListTable(Table):
    """This table is a list of rows, each of which is a sequence of cells."""

    def __init__(self, rows: list[object]) -> None:
        self.rows, self.n_rows = rows, len(rows)
        self.n_cols = len(cells_of(rows[0], 0)) if rows else 0
        self.cells: Array | None = None  # all the cells, row after row, once a column is asked for
        if rows and (names := names_in_row(rows[0])):
            self.columns = names
            self.check_same_names()

    def check_same_names(self) -> None:
        """Raise a ValueError if a named tuple or a Series among the rows has other names than row 0."""
        checked = type(self.rows[0]) if isinstance(self.rows[0], tuple) else None  # Its type fixes a tuple's names.
        for i, row in enumerate(self.rows):
            if type(row) is not checked and (names := names_in_row(row)) not in (None, self.columns):
                raise ValueError(f"Row {i} of X names its cells {shown(names)}, but row 0 has {shown(self.columns)}.")

    def dtypes(self) -> set[np.dtype]:
        return {cell.dtype if isinstance(cell, np.floating) else np.dtype(float) for cell in cells_of(self.rows[0], 0)}

    def part(self, start: int, stop: int) -> Array:
        return self.convert_lists(self.rows[start:stop], start)

    def column(self, j: int) -> Column:
        if self.cells is None:
            rows = (check_row_length(cells_of(row, i), i, self.n_cols) for i, row in enumerate(self.rows))
            self.cells = object_array(chain.from_iterable(rows))
        return array_column(self.cells[j :: self.n_cols])


class Records(Table):
    """This table is a list of dicts. It has no cells until a `Reader` has matched the keys with some columns."""

    n_cols = 1

    def __init__(self, rows: Sequence[Mapping[object, object]], targets: Collection[str]) -> None:
        self.rows, self.n_rows = rows, len(rows)
        if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
            i = next(i for i, row in enumerate(rows) if not isinstance(row, Mapping))
            raise ValueError(f"X is a list of dicts, but row {i} is {shown(rows[i])}.")
        self.targets = {
            name: array_column(object_array(row.get(name) for row in rows))
            for name in targets
            if any(name in row for row in rows)
        }

    def part(self, start: int, stop: int) -> NoReturn:
        raise TypeError("A list of dicts has no rows of numbers until its keys are matched with columns.")


class ArrayTable(Table):
    """This table is a 2-D NumPy array. `mask`, if given, has the same shape and is True for missing values."""

    def __init__(self, array: Array, mask: Array | None = None) -> None:
        if array.ndim != 2:
            raise ValueError(
                f"X must be 2-dimensional (rows x features); got shape {array.shape}. Reshape your data with "
                "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row."
            )
        self.array, self.mask = array, mask
        self.n_rows, self.n_cols = array.shape
        self.in_place = mask is None and compiled.readable(array)

    def dtypes(self) -> set[np.dtype]:
        return {self.array.dtype}

    def take(self, rows: Array) -> Table:
        return ArrayTable(self.array[rows].astype(float, copy=False)) if self.in_place else super().take(rows)

    def part(self, start: int, stop: int) -> Array:
        part = self.array[start:stop]
        if self.mask is not None:
            part = np.where(self.mask[start:stop], np.nan if part.dtype.kind in "biuf" else np.array(None), part)
        return part if self.in_place else self.convert_array(part, start)

    def column(self, j: int) -> Column:
        return array_column(self.array[:, j], None if self.mask is None else self.mask[:, j])


def read_array(X: object) -> ArrayTable:
    """Return a table of anything that NumPy can make an array of. A masked array keeps its mask."""
    if is_masked(X) and X.mask is not np.ma.nomask:
        return ArrayTable(np.asarray(X.data), np.asarray(X.mask))
    return ArrayTable(np.asarray(X))


class SparseTable(Table):
    """This table is a SciPy sparse matrix, held in CSR format."""

    sparse = True
    is_arranged = False  # whether `arrange` made it, so that its parts need no search for duplicates

    def __init__(self, matrix: sparray) -> None:
        if matrix.ndim != 2:
            raise ValueError(f"X must be 2-dimensional; got shape {matrix.shape}. Reshape your data.")
        if matrix.dtype.kind == "c":
            raise ValueError("Complex data not supported: X is a sparse matrix of complex numbers.")
        matrix = matrix.tocsr()
        if not compiled.readable(matrix.data):
            matrix = matrix.astype(np.float64)
        self.matrix = matrix
        self.n_rows, self.n_cols = map(int, matrix.shape)

    def dtypes(self) -> set[np.dtype]:
        return {self.matrix.dtype}

    def arrange(self, n_jobs: int | None, *, distinct: bool = True, ordered: bool = False) -> Self:
        # Duplicates of a narrow type are always added up first, as SciPy does it: True and True make True.
        must_check = distinct or ordered or self.matrix.dtype.itemsize < 4
        is_untidy = must_check and not self.matrix.has_canonical_format
        if is_untidy and (ordered or not run(compiled.DuplicateSearch(self.rows()), n_jobs)):
            self.matrix.check_format()
            self.matrix = self.matrix.copy()  # The caller's matrix is left alone.
            self.matrix.sum_duplicates()
        table = copy.copy(self)
        table.is_arranged = True
        return table

    def rows(self) -> compiled.Sparse:
        """Return the matrix as compiled code reads it, without a copy."""
        return compiled.Sparse(self.matrix.data, self.matrix.indices, self.matrix.indptr, self.n_cols)

    def parts(self) -> Iterable[tuple[int, compiled.Rows]]:
        return [(0, (self if self.is_arranged else self.arrange(1)).rows())]

    def take(self, rows: Array) -> Table:
        return SparseTable(self.matrix[rows])

    def part(self, start: int, stop: int) -> Array:
        return self.matrix[start:stop].toarray()

    def find(self, test: Callable[[Array], Array], first: int = 0) -> Iterator[tuple[int, int, float]]:
        """Yield the first stored entry that meets the test, if one does. All the rows are searched."""
        self.matrix.check_format()
        if (found := test(self.matrix.data)).any():
            e = np.argmax(found)
            yield int(np.searchsorted(self.matrix.indptr, e, "right")) - 1, self.matrix.indices[e], self.matrix.data[e]
