"""X in the forms that people hold it, handed to the kernels in place or converted a part at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NoReturn

import numpy as np

from ._checks import Array, is_masked, is_missing, shown
from ._dispatch import kernels

PART_CELLS = 2**20  # converted at a time: 8 MB
Columns = tuple[str | int, ...] | None


def rows_for(cells: int, width: int) -> int:
    """A power of two, as the kernels' blocks are, so that parts end where blocks do."""
    return 1 << max(0, (cells // max(width, 1)).bit_length() - 1)


def column_name(columns: Columns, j: int) -> str:
    return f"column {j} ({columns[j]!r})" if columns and columns[j] != j else f"column {j}"


def parses(text: Any) -> bool:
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
    in_place = False  # whether `part` can give all rows without a copy

    def part(self, start: int, stop: int) -> Any:
        """Those rows as an array, or a list of columns, that the kernels can read."""
        raise NotImplementedError

    def raw_column(self, j: int) -> Iterable[Any]:
        raise NotImplementedError

    def parts(self) -> Iterable[tuple[int, kernels.Rows]]:
        if self.in_place or self.n_rows * self.n_cols <= PART_CELLS:
            return [(0, kernels.Dense(self.part(0, self.n_rows)))]
        return ((start, kernels.Dense(self.part(start, stop))) for start, stop in self.spans(PART_CELLS))

    def spans(self, cells: int, first: int = 0) -> Iterator[tuple[int, int]]:
        step = rows_for(cells, self.n_cols)
        return ((start, min(start + step, self.n_rows)) for start in range(first, self.n_rows, step))

    def dense(self, start: int, stop: int) -> Array:
        part = self.part(start, stop)
        return np.array(part, np.float64).T if isinstance(part, list) else np.asarray(part, np.float64)

    def blocks(self, gaps: bool, cells: int = PART_CELLS, first: int = 0) -> Iterator[tuple[int, Array]]:
        """Checked float64 blocks, for the work that NumPy does."""
        for start, stop in self.spans(cells, first):
            block = self.dense(start, stop)
            bad = np.isinf(block) if gaps else ~np.isfinite(block)
            if bad.any():
                i, j = np.argwhere(bad)[0]
                self.refuse_cell(start + i, j, block[i, j])
            yield start, block

    def check_cells(self, first: int, gaps: bool) -> None:
        """Raise for the first NaN or infinity from that row on, if there is one."""
        for _ in self.blocks(gaps, first=first):
            pass

    def check_not_negative(self, owner: str) -> None:
        for start, block in self.blocks(gaps=True):
            for i, j in np.argwhere(block < 0)[:1]:
                self.refuse_negative(owner, start + i, j, block[i, j])

    def refuse_negative(self, owner: str, i: int, j: int, value: float) -> NoReturn:
        raise ValueError(f"Negative values in data passed to {owner}: X holds {shown(value)} at {self.place(i, j)}.")

    def place(self, i: int, j: int) -> str:
        return f"row {i}, {column_name(self.columns, j)}"

    def refuse_cell(self, i: int, j: int, value: float) -> NoReturn:
        what = "NaN (a missing value)" if value != value else "infinity, or a value too large for float64,"
        raise ValueError(f"X contains {what} at {self.place(i, j)}.")

    def number(self, cell: Any, i: int, j: int, row: Sequence[Any] = ()) -> float:
        if is_missing(cell):
            return np.nan
        if isinstance(cell, str | bytes):
            self.refuse_text(cell, i, j, row)
        if isinstance(cell, complex | np.complexfloating):
            raise ValueError(f"Complex data not supported: X holds {shown(cell)} at {self.place(i, j)}.")
        if isinstance(cell, np.datetime64 | np.timedelta64) or hasattr(cell, "isoformat") or hasattr(cell, "days"):
            raise ValueError(f"X holds a date or a duration at {self.place(i, j)}: convert it to a number first.")
        if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0):
            raise ValueError(f"X must have 2 dimensions, but {self.place(i, j)} holds a sequence.")
        try:
            return float(cell)
        except OverflowError:
            return np.inf
        except TypeError as error:
            raise TypeError(f"X holds {shown(cell)} at {self.place(i, j)}: {error}") from None

    def refuse_text(self, cell: Any, i: int, j: int, row: Sequence[Any]) -> NoReturn:
        """One stray "?" turns a whole column into text when it is read, so name that cell if there is one."""
        suspects = [c for c, other in enumerate(row) if isinstance(other, str | bytes)] or [j]
        strays = (
            (r, c, other)
            for c in suspects
            for r, other in enumerate(self.raw_column(c))
            if isinstance(other, str | bytes) and not parses(other)
        )
        i, j, cell = next(strays, (i, j, cell))
        raise ValueError(f"X holds the text {shown(cell)} at {self.place(i, j)}, where a number is needed.")

    def from_lists(self, rows: list[Any], start: int) -> Array:
        out = np.empty((len(rows), self.n_cols))
        i = kernels.read_lists(rows, 0, out)
        while i < len(rows):
            row = cells_of(rows[i], start + i)
            if len(row) != self.n_cols:
                raise ValueError(f"X is ragged: row {start + i} has {len(row)} values, but row 0 has {self.n_cols}.")
            out[i] = [self.number(cell, start + i, j, row) for j, cell in enumerate(row)]
            i = kernels.read_lists(rows, i + 1, out)
        return out

    def from_array(self, array: Array, start: int, j: int = 0) -> Array:
        """A 2-D part, or a part of column j."""
        if array.dtype.kind in "biuf":
            if kernels.readable(array):
                return array
            with np.errstate(over="ignore"):
                return array.astype(np.float64)
        if array.dtype.kind in "mM":
            self.number(array.flat[0], start, j)
        if array.ndim == 2:
            return self.from_lists(array.tolist(), start)
        return np.array([self.number(cell, start + i, j) for i, cell in enumerate(array.tolist())])


def cells_of(row: Any, i: int) -> Sequence[Any]:
    if isinstance(row, str | bytes | Mapping | Set) or not hasattr(row, "__len__") or getattr(row, "ndim", 1) == 0:
        hint = " Reshape your data to a list of rows." if i == 0 else ""
        raise ValueError(f"X must be 2-dimensional, but row {i} is {shown(row)} and not a sequence of numbers.{hint}")
    return row if isinstance(row, list | tuple) else list(row)


class ListTable(Table):
    def __init__(self, rows: list[Any]) -> None:
        self.rows, self.n_rows = rows, len(rows)
        self.n_cols = len(rows[0] if type(rows[0]) is list else cells_of(rows[0], 0)) if rows else 0

    def part(self, start: int, stop: int) -> Array:
        return self.from_lists(self.rows[start:stop], start)

    def raw_column(self, j: int) -> Iterable[Any]:
        return (row[j] if isinstance(row, list | tuple) and len(row) > j else None for row in self.rows)


class ArrayTable(Table):
    def __init__(self, array: Array, mask: Array | None = None) -> None:
        if array.ndim != 2:
            raise ValueError(
                f"X must be 2-dimensional (rows x features); got shape {array.shape}. Reshape your data with "
                "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row."
            )
        self.array, self.mask = array, mask
        self.n_rows, self.n_cols = array.shape
        self.in_place = mask is None and kernels.readable(array)

    def part(self, start: int, stop: int) -> Array:
        part = self.array[start:stop]
        if self.mask is not None:
            part = np.where(self.mask[start:stop], np.nan if part.dtype.kind in "biuf" else np.array(None), part)
        return part if self.in_place else self.from_array(part, start)

    def raw_column(self, j: int) -> Iterable[Any]:
        return self.array[:, j]


def read_array(X: Any) -> ArrayTable:
    if is_masked(X) and X.mask is not np.ma.nomask:
        return ArrayTable(np.asarray(X.data), np.asarray(X.mask))
    return ArrayTable(np.asarray(X))


class SparseTable(Table):
    sparse = True

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2:
            raise ValueError(f"X must be 2-dimensional; got shape {matrix.shape}. Reshape your data.")
        if matrix.dtype.kind == "c":
            raise ValueError("Complex data not supported: X is a sparse matrix of complex numbers.")
        matrix = matrix.tocsr()
        if not kernels.readable(matrix.data):
            matrix = matrix.astype(np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.matrix = matrix
        self.n_rows, self.n_cols = map(int, matrix.shape)

    def parts(self) -> Iterable[tuple[int, kernels.Rows]]:
        return [(0, kernels.Sparse(self.matrix.data, self.matrix.indices, self.matrix.indptr, self.n_cols))]

    def part(self, start: int, stop: int) -> Array:
        return self.matrix[start:stop].toarray()

    def first_entry(self, found: Array) -> Iterator[tuple[int, int, float]]:
        for e in np.flatnonzero(found)[:1]:
            yield int(np.searchsorted(self.matrix.indptr, e, "right")) - 1, self.matrix.indices[e], self.matrix.data[e]

    def check_cells(self, first: int, gaps: bool) -> None:
        self.matrix.check_format()
        for entry in self.first_entry(np.isinf(self.matrix.data) if gaps else ~np.isfinite(self.matrix.data)):
            self.refuse_cell(*entry)

    def check_not_negative(self, owner: str) -> None:
        for entry in self.first_entry(self.matrix.data < 0):
            self.refuse_negative(owner, *entry)
