"""X in the forms that people hold it, handed to the kernels in place or converted a part at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set, Sized
from itertools import chain
from types import MappingProxyType
from typing import TYPE_CHECKING, NoReturn, Self, SupportsFloat, cast

import numpy as np

from .._runtime.dispatch import compiled
from .checks import Array, is_date, is_masked, is_missing, shown
from .columns import Column, array_column, dtype_of, object_array, values_of
from .names import Columns, column_name, names_in_row

if TYPE_CHECKING:
    from scipy.sparse import sparray

    from .checks import Weights
    from .labels import Labels
    from .words import Words

PART_CELLS = 2**20  # converted at a time: 8 MB
UNREADABLE = {
    "nested values": "give each its own column",
    "opaque values": "cast it to a number, a date or text",
    "run-end encoded values": "decode it",
}


def rows_for(cells: int, width: int) -> int:
    """A power of two, as the kernels' blocks are, so that parts end where blocks do."""
    return 1 << max(0, (cells // max(width, 1)).bit_length() - 1)


def parses(text: str | bytes | float) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


class Table:
    """Rows of numbers, with NaN for what is missing."""

    sparse = False
    columns: Columns = None
    n_rows: int
    n_cols: int
    in_place = False  # whether it is all numbers that the kernels read where they lie
    first_row = 0  # its place in a stream, for messages
    targets: Mapping[str, Column] = MappingProxyType({})  # columns that were set aside, as labels or weights
    has_vocabulary = False  # whether its columns are the words of dicts, which may come and go
    with_index: Table | None = None  # the same rows with the columns that were a pandas index
    weighted_by: str | None = None  # the target that gave the rows their weights

    def named(self, columns: Columns) -> Self:
        self.columns = columns
        return self

    @property
    def float_type(self) -> np.dtype:
        """The type that holds all its numbers, if that is a float; otherwise float64."""
        dtype = np.result_type(*self.dtypes())
        return dtype if dtype.kind == "f" else np.dtype(float)

    def dtypes(self) -> set[np.dtype]:
        return {dtype_of(self.column(j)) for j in range(self.n_cols)}

    def part(self, start: int, stop: int) -> Array | list[Array]:
        """Those rows as an array, or a list of columns, that the kernels can read."""
        raise NotImplementedError

    def column(self, j: int) -> Column:
        """The cells as they were given, be they numbers or not."""
        raise NotImplementedError

    def sum_moments(self, labels: Labels, weights: Weights, missing: bool) -> tuple[Array, Array] | None:
        """Return the arrays of `Moments` if the rows are summed where they live, as on a GPU, or else None."""
        return None

    def readable_column(self, j: int) -> Column:
        column = self.column(j)
        if (holds := values_of(column).holds) in UNREADABLE:
            self.refuse_type(holds, j)
        return column

    def refuse_type(self, holds: str, j: int) -> NoReturn:
        raise ValueError(f"X holds {holds} in {self.column_name(j)}: {UNREADABLE[holds]}, or drop it.") from None

    def words(self, j: int) -> Words:
        """Of a column of free text. They are hashed once, however often they are asked for."""
        hashed = vars(self).setdefault("hashed_words", {})
        if j not in hashed:
            from .words import NotTextError, Words  # Only raw tables need this module.

            try:
                hashed[j] = Words.of(self.readable_column(j))
            except NotTextError:
                self.refuse_type("nested values", j)
        return hashed[j]

    def numbers(self, j: int, start: int, stop: int) -> Array:
        if values_of(column := self.readable_column(j)).holds in ("dates", "durations"):
            self.refuse_dates(j)
        return column.numbers(start, stop, lambda cell, i: self.number(cell, i, j))

    def parts(self) -> Iterable[tuple[int, compiled.Rows]]:
        if self.in_place or self.n_rows * self.n_cols <= PART_CELLS:
            return [(0, compiled.Dense(self.part(0, self.n_rows)))]
        return ((start, compiled.Dense(self.part(start, stop))) for start, stop in self.spans(PART_CELLS))

    def spans(self, cells: int, first: int = 0) -> Iterator[tuple[int, int]]:
        step = rows_for(cells, self.n_cols)
        return ((start, min(start + step, self.n_rows)) for start in range(first, self.n_rows, step))

    def dense(self, start: int, stop: int) -> Array:
        part = self.part(start, stop)
        return np.array(part, np.float64).T if isinstance(part, list) else np.asarray(part, np.float64)

    def blocks(self, cells: int = PART_CELLS, first: int = 0) -> Iterator[tuple[int, Array]]:
        """Unchecked float64 blocks, for the work that NumPy does."""
        return ((start, self.dense(start, stop)) for start, stop in self.spans(cells, first))

    def take(self, rows: Array) -> Table:
        """A copy of those rows, which are in ascending order."""
        out = np.empty((len(rows), self.n_cols))
        for start, block in self.blocks():
            low, high = np.searchsorted(rows, [start, start + len(block)])
            out[low:high] = block[rows[low:high] - start]
        return ArrayTable(out)

    def find(self, test: Callable[[Array], Array], first: int = 0) -> Iterator[tuple[int, int, float]]:
        """The row, column and value of the first cell from that row on to meet the test, if one does."""
        for start, block in self.blocks(first=first):
            if (found := test(block)).any():
                i, j = np.argwhere(found)[0]
                yield start + i, j, block[i, j]
                return

    def check_cells(self, first: int, skips_missing: bool) -> None:
        """Raise for the first NaN or infinity from that row on, if there is one."""
        for i, j, value in self.find(np.isinf if skips_missing else lambda x: ~np.isfinite(x), first):
            what = "NaN (a missing value)" if value != value else "infinity, or a value too large for float64,"
            raise ValueError(f"X contains {what} at {self.place(i, j)}.")

    def check_above(self, low: float, owner: str) -> None:
        for i, j, value in self.find(lambda x: x <= low):
            raise ValueError(f"Negative values in data passed to {owner}: X holds {value} at {self.place(i, j)}.")

    def column_name(self, j: int) -> str:
        return column_name(self.columns, j)

    def place(self, i: int, j: int) -> str:
        return f"row {self.first_row + i}, {self.column_name(j)}"

    def number(self, cell: object, i: int, j: int, row: Sequence[object] = ()) -> float:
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
        """One stray "?" turns a whole column into text when it is read, so name that cell if there is one."""
        suspects = [c for c, other in enumerate(row) if isinstance(other, str | bytes)] or [j]
        strays = (
            (r, c, other)
            for c in suspects
            for r, other in enumerate(self.column(c))
            if isinstance(other, str | bytes) and not parses(other)
        )
        i, j, cell = next(strays, (i, j, cell))
        raise ValueError(f"X holds the text {shown(cell)} at {self.place(i, j)}, where a number is needed.")

    def from_lists(self, rows: list[object], start: int) -> Array:
        out = np.empty((len(rows), self.n_cols))
        i = compiled.read_lists(rows, 0, out)
        while i < len(rows):
            row = same_length(cells_of(rows[i], start + i), start + i, self.n_cols)
            out[i] = [self.number(cell, start + i, j, row) for j, cell in enumerate(row)]
            i = compiled.read_lists(rows, i + 1, out)
        return out

    def from_array(self, array: Array, start: int) -> Array:
        """A 2-D part."""
        if array.dtype.kind in "mM":
            self.refuse_dates(0)
        if array.dtype.kind not in "biuf":
            return self.from_lists(array.tolist(), start)
        if compiled.readable(array):
            return array
        with np.errstate(over="ignore"):
            return array.astype(np.float64)


def cells_of(row: object, i: int) -> Sequence[object]:
    if isinstance(row, list | tuple):
        return row
    if isinstance(row, str | bytes | Mapping | Set) or not isinstance(row, Sized) or getattr(row, "ndim", 1) == 0:
        hint = " Reshape your data to a list of rows." if i == 0 else ""
        raise ValueError(f"X must be 2-dimensional, but row {i} is {shown(row)} and not a sequence of numbers.{hint}")
    return list(cast(Iterable[object], row))


def same_length(row: Sequence[object], i: int, n_cols: int) -> Sequence[object]:
    if len(row) != n_cols:
        raise ValueError(f"X is ragged: row {i} has {len(row)} values, but row 0 has {n_cols}.")
    return row


class ListTable(Table):
    def __init__(self, rows: list[object]) -> None:
        self.rows, self.n_rows = rows, len(rows)
        self.n_cols = len(cells_of(rows[0], 0)) if rows else 0
        self.cells: Array | None = None  # row after row
        if rows and (names := names_in_row(rows[0])):
            self.columns = names
            self.check_same_names()

    def check_same_names(self) -> None:
        """Of rows that are named tuples or Series. A named tuple's type has its names."""
        checked = type(self.rows[0]) if isinstance(self.rows[0], tuple) else None
        for i, row in enumerate(self.rows):
            if type(row) is not checked and (names := names_in_row(row)) not in (None, self.columns):
                raise ValueError(f"Row {i} of X names its cells {shown(names)}, but row 0 has {shown(self.columns)}.")

    def dtypes(self) -> set[np.dtype]:
        return {cell.dtype if isinstance(cell, np.floating) else np.dtype(float) for cell in cells_of(self.rows[0], 0)}

    def part(self, start: int, stop: int) -> Array:
        return self.from_lists(self.rows[start:stop], start)

    def column(self, j: int) -> Column:
        if self.cells is None:
            rows = (same_length(cells_of(row, i), i, self.n_cols) for i, row in enumerate(self.rows))
            self.cells = object_array(chain.from_iterable(rows))
        return array_column(self.cells[j :: self.n_cols])


class Records(Table):
    """Dicts. They have no cells to read until a reader has matched their keys with some columns."""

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


class ArrayTable(Table):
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
        return part if self.in_place else self.from_array(part, start)

    def column(self, j: int) -> Column:
        return array_column(self.array[:, j], None if self.mask is None else self.mask[:, j])


def read_array(X: object) -> ArrayTable:
    if is_masked(X) and X.mask is not np.ma.nomask:
        return ArrayTable(np.asarray(X.data), np.asarray(X.mask))
    return ArrayTable(np.asarray(X))


class SparseTable(Table):
    sparse = True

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

    def sort(self) -> None:
        """Put each row's entries in column order, and add up duplicates. The caller's matrix is left alone."""
        if not self.matrix.has_canonical_format:
            self.matrix.check_format()
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()

    def rows(self) -> compiled.Sparse:
        return compiled.Sparse(self.matrix.data, self.matrix.indices, self.matrix.indptr, self.n_cols)

    def parts(self) -> Iterable[tuple[int, compiled.Rows]]:
        if not self.matrix.has_canonical_format and self.rows().repeats():
            self.sort()
        return [(0, self.rows())]

    def take(self, rows: Array) -> Table:
        return SparseTable(self.matrix[rows])

    def part(self, start: int, stop: int) -> Array:
        return self.matrix[start:stop].toarray()

    def find(self, test: Callable[[Array], Array], first: int = 0) -> Iterator[tuple[int, int, float]]:
        self.matrix.check_format()
        if (found := test(self.matrix.data)).any():
            e = np.argmax(found)
            yield int(np.searchsorted(self.matrix.indptr, e, "right")) - 1, self.matrix.indices[e], self.matrix.data[e]
