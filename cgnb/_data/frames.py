"""Reads tables that are stored by columns: pandas and polars frames, and Arrow tables."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from .._runtime.dispatch import compiled
from .aliases import Array
from .checks import is_missing, shown
from .columns import Column, is_arrow, pandas_column, polars_column, values_of
from .names import names_of
from .tables import PART_CELLS, UNREADABLE, ArrayTable, SparseTable, Table, rows_for

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
PLAIN_POLARS_TYPES = "Float", "Int", "UInt", "Boolean", "String", "Categorical", "Enum", "Null"  # Names start so.
CELL_BY_CELL_ROWS = 4  # Reading so few rows cell by cell is quicker than a table's fixed cost for each column.
FEW_CELLS = 2**15  # A pandas frame with fewer cells is copied sooner than its layout can be examined.
SHORT_COLUMN = 2048  # Fetching a pandas column costs about as much as copying this many of its cells.
# A part has at least this many rows. Each part has a fixed cost for each column, so in a wide frame ever shorter parts
# would make the time grow with the square of the number of columns.
LEAST_PART_ROWS = 512
SHORT_CHUNK = 4096  # Chunks with fewer rows are cheaper to copy together than to give a compiled job each.


def is_pandas(X: object) -> TypeGuard[pd.DataFrame]:
    return hasattr(X, "iloc") and hasattr(X, "columns")


def is_polars(X: object) -> TypeGuard[pl.DataFrame]:
    return hasattr(type(X), "get_columns") and hasattr(type(X), "columns")


def has_plain_types(frame: pl.DataFrame) -> bool:
    """Return whether every column of a polars frame holds numbers, booleans or text."""
    return all(kind.__name__.startswith(PLAIN_POLARS_TYPES) for kind in set(map(type, frame.dtypes)))


class FrameTable(Table):
    """This table is a list of columns of equal length, each with a type of its own."""

    def __init__(self, series: list[Column]) -> None:
        self.series = series
        self.n_rows = series[0].n_rows if series else 0
        self.n_cols = len(series)
        self.in_place = all(column.in_place for column in series)

    def column(self, j: int) -> Column:
        return self.series[j]

    def part(self, start: int, stop: int) -> list[Array]:
        views = (column.view(start, stop) for column in self.series)
        return [self.numbers(j, start, stop) if view is None else view for j, view in enumerate(views)]

    def parts(self) -> Iterator[tuple[int, compiled.Rows]]:
        most_rows = self.n_rows if self.in_place else part_rows(self.n_cols)
        return (
            (start, compiled.Dense(self.part(start, stop))) for start, stop in split_at_chunks(self.series, most_rows)
        )


def part_rows(n_cols: int) -> int:
    """Return how many rows of a frame with that many columns to convert at a time."""
    return max(LEAST_PART_ROWS, rows_for(PART_CELLS, n_cols))


def split_at_chunks(columns: list[Column], most_rows: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of runs of at most `most_rows` rows, which together cover the columns.

    A run ends where an Arrow chunk does, so that its numbers need no copy. Short chunks are copied together.
    """
    start, n_rows = 0, columns[0].n_rows
    while start < n_rows:
        stop = min(column.chunk_end(start) for column in columns)
        if stop < n_rows and stop - start < SHORT_CHUNK:
            stop = min(start + part_rows(len(columns)), n_rows)
        stop = min(stop, start + most_rows)
        yield start, stop
        start = stop


class ShortFrameTable(Table):
    """This table is a pandas frame of numbers that is cheaper to copy into one array than to split into columns."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.n_rows, self.n_cols = frame.shape
        self.series: list[Column] = []

    def column(self, j: int) -> Column:
        self.series = self.series or pandas_columns(self.frame)
        return self.series[j]

    def part(self, start: int, stop: int) -> Array:
        rows = self.frame if stop - start == self.n_rows else self.frame.iloc[start:stop]
        return self.convert_array(rows.to_numpy(), start)


def pandas_columns(frame: pd.DataFrame) -> list[Column]:
    """Return the columns of a pandas frame."""
    if hasattr(type(frame), "_iter_column_arrays"):  # The public way makes a Series of each, which is ten times slower.
        return list(map(pandas_column, frame._iter_column_arrays()))
    return [pandas_column(series.array) for _, series in frame.items()]


def polars_columns(frame: pl.DataFrame) -> list[Column]:
    """Return the columns of a polars frame. Exporting it whole is quicker, but copies its chunks together."""
    is_cheap = frame.height < SHORT_CHUNK or max(frame.n_chunks("all"), default=1) == 1
    if is_cheap and frame.width and has_plain_types(frame) and is_arrow(frame):
        return compiled.ArrowStream(frame).read_table()
    return [polars_column(series) for series in frame.get_columns()]


def is_sparse_dtype(dtype: object) -> bool:
    """Return whether this is a sparse pandas type of numbers that leaves out zeros, and not another value."""
    fill = getattr(dtype, "fill_value", None)
    return not is_missing(fill) and fill == 0 and getattr(dtype, "kind", "O") in "biuf"


def read_pandas(frame: pd.DataFrame, keep_sparse: bool) -> Table:
    """Return the cheapest table to read for a pandas frame of this size and these types."""
    dtypes, (n_rows, n_cols) = set(frame.dtypes.tolist()), frame.shape
    is_small = n_rows * n_cols < FEW_CELLS
    if keep_sparse and not is_small and all(map(is_sparse_dtype, dtypes)):
        with suppress(ImportError):  # Without SciPy it is read as dense.
            return SparseTable(frame.sparse.to_coo())
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return FrameTable(pandas_columns(frame))
    if len(dtypes) == 1 and (is_small or is_one_array(frame)):
        return ArrayTable(frame.to_numpy())
    kinds = {dtype.kind for dtype in dtypes}
    if n_rows < SHORT_COLUMN and (kinds <= set("iuf") or kinds == {"b"}):  # Any other mix would be copied as objects.
        return ShortFrameTable(frame)
    return FrameTable(pandas_columns(frame))


def is_one_array(frame: pd.DataFrame) -> bool:
    """Return whether a pandas frame is a view of one array, so that `to_numpy` makes no copy."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1].to_numpy())


def index_columns(names: Sequence[str], metadata: Mapping[bytes, bytes]) -> set[str]:
    """Return the names of the columns in which pandas wrote its index to an Arrow table.

    An index without a name is recognised even where the metadata was lost.
    """
    index = set(filter(UNNAMED_INDEX.fullmatch, names))
    if b"pandas" in metadata:
        import json

        index.update(name for name in json.loads(metadata[b"pandas"]).get("index_columns", ()) if name in names)
    return index


def make_frame(columns: list[Column], names: Sequence[str], targets: Collection[str], index: Collection[str]) -> Table:
    """Return a table of the named columns, with the targets set aside and the pandas index left out."""
    kept = [j for j, name in enumerate(names) if name not in targets and name not in index]
    table = FrameTable([columns[j] for j in kept]).set_names(tuple(names[j] for j in kept))
    table.targets = {name: columns[j] for name, j in find_targets(names, targets).items()}
    table.with_index = make_frame(columns, names, targets, ()) if index else None
    return table


def find_targets(names: Sequence[object], targets: Collection[str]) -> dict[str, int]:
    """Return the position of each target that is among the names. None may occur twice."""
    places = {name: j for j, name in enumerate(names) if isinstance(name, str) and name in targets}
    for name in places:
        if names.count(name) > 1:
            raise ValueError(f"X has more than one column called {shown(name)}.")
    return places


def read_frame(X: object, keep_sparse: bool, targets: Collection[str]) -> Table | None:
    """Return all the rows of a frame or an Arrow table, with the targets set aside, or None if X is neither."""
    if is_pandas(X):
        frame, aside = X, {}
        if targets and (places := find_targets(frame.columns.tolist(), targets)):
            frame = frame.copy(deep=False)
            aside = {name: pandas_column(frame.pop(name).array) for name in places}
        table = read_pandas(frame, keep_sparse).set_names(names_of(frame.columns))
        table.targets = aside
        return table
    if is_polars(X):
        names = X.columns
        return make_frame(polars_columns(X), names, targets, index_columns(names, {}))
    if is_arrow(X) and (stream := compiled.ArrowStream(X)).names is not None:
        return make_frame(stream.read_table(), stream.names, targets, index_columns(stream.names, stream.metadata))
    return None


def read_short_frame(X: Any) -> tuple[tuple[str | int, ...], list[Any]] | None:
    """Return the names and the rows of a frame with a few rows, or None for any other X. A row is a sequence of cells.

    Where its own library gives the cells unchanged, that is far quicker than reading each column.
    """
    is_frame = is_pandas(X) or is_polars(X) or (hasattr(type(X), "num_rows") and is_arrow(X))
    if not is_frame or not 0 < len(X) <= CELL_BY_CELL_ROWS:
        return None
    if is_polars(X) and has_plain_types(X):
        return tuple(X.columns), X.rows()
    if is_pandas(X) and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(X.dtypes.tolist())):
        return names_of(X.columns), X.to_numpy(object).tolist()
    if (table := read_frame(X, False, ())) is None:
        return None
    columns = list(map(table.column, range(table.n_cols)))
    if any(values_of(column).holds in UNREADABLE for column in columns):
        return None
    return table.columns or (), [[column.cell(i) for column in columns] for i in range(table.n_rows)]
