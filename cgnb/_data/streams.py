"""Rows that arrive a batch at a time and can be read only once: an Arrow stream, or an iterator of tables or dicts."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

import numpy as np

from .._runtime.dispatch import compiled
from .aliases import Array
from .categories import DATES
from .columns import Column, array_column, is_arrow, object_array, values_of
from .frames import FrameTable, index_columns, named_frame
from .input import check_not_empty, read_table
from .tables import PART_CELLS, UNREADABLE, SparseTable, Table

BATCH_ROWS = 2**20
DECIDING_ROWS = 2**12
LEAST_ROWS = 2**15  # short batches are gathered to this many rows, or PART_CELLS, to share a table's fixed costs


def is_stream(X: object) -> bool:
    """What can become an array is already in memory."""
    return type(X) is not np.ndarray and (isinstance(X, Iterator) or is_arrow(X)) and not hasattr(type(X), "__array__")


def stream_tables(X: object, keep_sparse: bool, targets: Collection[str]) -> Iterator[Table]:
    """At least one table, and no empty one."""
    n_rows, n_cols = 0, 0
    for table in _tables(X, keep_sparse, targets):
        table.first_row, n_rows, n_cols = n_rows, n_rows + table.n_rows, table.n_cols
        if table.n_rows:
            check_not_empty(table.n_rows, n_cols)
            yield table
    if not n_rows:
        raise ValueError("X has no rows: 0 sample(s) came from the stream. Has it been read already?")


def _tables(X: object, keep_sparse: bool, targets: Collection[str]) -> Iterator[Table]:
    if not is_stream(X):
        yield read_table(X, keep_sparse, targets)
    elif isinstance(X, Iterator) and not is_arrow(X):
        for item in X:
            rows = [item, *islice(X, LEAST_ROWS - 1)] if isinstance(item, Mapping) else item
            yield from _tables(rows, keep_sparse, targets)
    else:
        stream = compiled.ArrowStream(X)
        try:
            if stream.names is None:
                raise ValueError("X must be 2-dimensional, but this stream is a single column.")
            least_rows = min(LEAST_ROWS, PART_CELLS // max(len(stream.names), 1) + 1)
            index = index_columns(stream.names, stream.metadata)
            while (columns := stream.read_table(least_rows)) and columns[0].n_rows:
                yield named_frame(columns, stream.names, targets, index)
        finally:
            stream.release()


def in_batches(table: Table) -> Iterator[Table]:
    """A long frame as a stream, so that its labels and weights are never converted whole.

    Not one with Python objects, since a column's kind depends on them all.
    """
    short = table.n_rows <= BATCH_ROWS
    if short or not isinstance(table, FrameTable) or any(column.holds == "objects" for column in table.series):
        yield table
        return
    for start in range(0, table.n_rows, BATCH_ROWS):
        stop = min(start + BATCH_ROWS, table.n_rows)
        batch = FrameTable([column.rows(start, stop) for column in table.series]).named(table.columns)
        batch.targets = {name: column.rows(start, stop) for name, column in table.targets.items()}
        batch.first_row = table.first_row + start
        yield batch


def with_long_first(tables: Iterator[Table]) -> Iterator[Table]:
    """The same rows, with enough of them in the first table for its text to show each column's kind."""
    head = [first := next(tables)]
    if any(first.column(j).holds in ("text", "bytes", "objects") for j in range(first.n_cols)):
        n_rows, least_rows = first.n_rows, min(DECIDING_ROWS, PART_CELLS // first.n_cols)
        while n_rows < least_rows:
            head[-1] = _copied(head[-1])  # its producer may use the same memory for the next
            if (table := next(tables, None)) is None:
                break
            head.append(table)
            n_rows += table.n_rows
    yield collect(head)
    del head, first
    yield from tables


def _copied(table: Table) -> Table:
    copy = FrameTable([_joined([table.column(j)]) for j in range(table.n_cols)]).named(table.columns)
    copy.targets = {name: _joined([column]) for name, column in table.targets.items()}
    return copy


def collect(tables: list[Table]) -> Table:
    """One table of the rows of several that have the same columns."""
    first = tables[0]
    if len(tables) == 1:
        return first
    if matrices := [table.matrix for table in tables if isinstance(table, SparseTable)]:
        if len(matrices) < len(tables):
            raise ValueError("X mixes sparse and dense batches.")
        whole: Table = SparseTable(sys.modules["scipy.sparse"].vstack(matrices))
    else:
        whole = FrameTable([_joined([table.column(j) for table in tables]) for j in range(first.n_cols)])
    shared = [name for name in first.targets if all(name in table.targets for table in tables)]
    whole.targets = {name: _joined([table.targets[name] for table in tables]) for name in shared}
    return whole.named(first.columns)


def _joined(columns: list[Column]) -> Column:
    if any(values_of(column).holds in UNREADABLE for column in columns):  # it is refused only if it is read
        return array_column(np.zeros(sum(map(len, columns)), "V1"))
    if all(column.holds == "dates" for column in columns):
        seconds = np.concatenate([column.numbers(0, len(column), None, DATES) for column in columns])
        return array_column(np.nan_to_num(seconds).astype(np.int64).view("M8[s]"), np.isnan(seconds))
    views = [view for column in columns if (view := column.view(0, column.n_rows)) is not None]
    if len(views) == len(columns) and len({view.dtype for view in views}) == 1:
        return array_column(np.concatenate(views))
    cells = array_column(np.concatenate([_cells(column) for column in columns]))
    return cells if columns[0].dictionary is None else compiled.column_of(np.arange(cells.n_rows), None, cells)


def _cells(column: Column) -> Array:
    """As objects, of which equal ones are shared."""
    distinct = compiled.Distinct(column)
    codes = distinct.encode(0, column.n_rows)
    return object_array([None, *distinct.cells(0)])[codes]


def stacked(arrays: Iterable[Array]) -> Array:
    """One after another. The result grows in place, since joining them at the end would hold them twice."""
    out, n_rows = None, 0
    for array in arrays:
        if out is None:
            out = array
        else:
            if n_rows + len(array) > len(out):
                out = out if out.flags.owndata and out.flags.c_contiguous else out.copy()
                out.resize((n_rows + len(array) + n_rows // 64, *out.shape[1:]), refcheck=False)
            out[n_rows : n_rows + len(array)] = array
        n_rows += len(array)
    assert out is not None
    if n_rows < len(out):
        out.resize((n_rows, *out.shape[1:]), refcheck=False)
    return out
