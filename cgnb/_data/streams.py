"""Reads rows that arrive a batch at a time and only once: an Arrow stream, or an iterator of tables or rows."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice

import numpy as np

from .._runtime.dispatch import compiled
from .aliases import Array
from .batch import Batch
from .categories import DATES
from .checks import check_weights
from .columns import Column, array_column, is_arrow, object_array, values_of
from .frames import FrameTable, index_columns, make_frame
from .input import check_not_empty
from .labels import Labels
from .tables import PART_CELLS, UNREADABLE, ArrayTable, SparseTable, Table

BATCH_ROWS = 2**20  # A long frame is learned this many rows at a time, so its converted weights take 8 MB at most.
DECIDING_ROWS = 2**12  # The first kinds are decided on this many rows, a few times the cells that a decision examines.
GATHERED_ROWS = 2**15  # Short batches are gathered to this many rows, or to PART_CELLS, to share a table's fixed costs.


def is_stream(X: object) -> bool:
    """Return whether X is read a batch at a time. What can become an array is already in memory, and is not."""
    return type(X) is not np.ndarray and (isinstance(X, Iterator) or is_arrow(X)) and not hasattr(type(X), "__array__")


def stream_tables(X: object, read: Callable[[object], Table], targets: Collection[str]) -> Iterator[Table]:
    """Yield the batches of X that have rows, each with its `first_row`. Raise a ValueError if none has.

    `read` makes a table of a batch that is in memory.
    """
    n_rows = 0
    for table in _read_batches(X, read, targets):
        table.first_row = n_rows
        n_rows += table.n_rows
        if table.n_rows:
            check_not_empty(table.n_rows, table.n_cols)
            yield table
    if not n_rows:
        raise ValueError("X has no rows: 0 sample(s) came from the stream. Has it been read already?")


def _read_batches(X: object, read: Callable[[object], Table], targets: Collection[str]) -> Iterator[Table]:
    """Yield the batches of X, which may be empty. Single dicts, single strings and short Arrow batches are gathered."""
    if not is_stream(X):
        yield read(X)
    elif isinstance(X, Iterator) and not is_arrow(X):
        for item in X:
            # The lines of an open file are not taken for texts, since it is more likely a CSV file.
            is_row = isinstance(item, Mapping) or (isinstance(item, str | None) and not hasattr(X, "readline"))
            rows = [item, *islice(X, GATHERED_ROWS - 1)] if is_row else item
            yield from _read_batches(rows, read, targets)
    else:
        stream = compiled.ArrowStream(X)
        try:
            if stream.names is None:
                raise ValueError("X must be 2-dimensional, but this stream is a single column.")
            least_rows = min(GATHERED_ROWS, PART_CELLS // max(len(stream.names), 1) + 1)
            index = index_columns(stream.names, stream.metadata)
            while (columns := stream.read_table(least_rows)) and columns[0].n_rows:
                yield make_frame(columns, stream.names, targets, index)
        finally:
            stream.release()


def split_into_batches(table: Table) -> Iterator[Table]:
    """Yield a long frame in batches, so that its labels and weights are never converted whole.

    Any other table is yielded whole. So is a frame with Python objects, since a column's kind depends on them all.
    """
    short = table.n_rows <= BATCH_ROWS
    if short or not isinstance(table, FrameTable) or any(column.holds == "objects" for column in table.series):
        yield table
        return
    for start in range(0, table.n_rows, BATCH_ROWS):
        yield _slice_table(table, start, min(start + BATCH_ROWS, table.n_rows))


def _slice_table(table: Table, start: int, stop: int) -> Table:
    """Return those rows of a table of users' cells, which is not sparse, without a copy."""
    part: Table
    if isinstance(table, ArrayTable) and table.in_place:
        part = ArrayTable(table.array[start:stop])
    else:
        part = FrameTable([table.column(j).rows(start, stop) for j in range(table.n_cols)])
    part.targets = {name: column.rows(start, stop) for name, column in table.targets.items()}
    part.first_row, part.is_text, part.weighted_by = table.first_row + start, table.is_text, table.weighted_by
    return part.set_names(table.columns)


def slice_batch(batch: Batch, start: int, stop: int) -> Batch:
    """Return those rows of a batch that is not sparse. They keep all its classes."""
    table, labels, weights = batch
    slots = list(range(len(labels.classes)))
    labels = Labels(labels.classes, compiled.LabelCodes(labels.codes.array()[start:stop], slots, slots))
    if weights.values is not None:
        weights = check_weights(weights.values[start:stop], stop - start, 1)
    return Batch(_slice_table(table, start, stop), labels, weights)


def lengthen_first_batch(tables: Iterator[Table]) -> Iterator[Table]:
    """Yield the same rows, with enough of them in the first table for its text to show each column's kind."""
    first = next(tables)
    head = [first]
    if not first.is_text and any(first.column(j).holds in ("text", "bytes", "objects") for j in range(first.n_cols)):
        n_rows, least_rows = first.n_rows, min(DECIDING_ROWS, PART_CELLS // first.n_cols)
        while n_rows < least_rows:
            head[-1] = _copy_table(head[-1])  # Its producer may use the same memory for the next batch.
            if (table := next(tables, None)) is None:
                break
            head.append(table)
            n_rows += table.n_rows
    yield collect(head)
    del head, first  # The generator would otherwise keep these rows until the stream ends.
    yield from tables


def _copy_table(table: Table) -> Table:
    """Return a copy of the table that shares no buffer with it."""
    copy = FrameTable([_join_columns([table.column(j)]) for j in range(table.n_cols)]).set_names(table.columns)
    copy.targets = {name: _join_columns([column]) for name, column in table.targets.items()}
    return copy


def collect(tables: list[Table]) -> Table:
    """Return one table with the rows of several that have the same columns."""
    first = tables[0]
    if len(tables) == 1:
        return first
    if matrices := [table.matrix for table in tables if isinstance(table, SparseTable)]:
        if len(matrices) < len(tables):
            raise ValueError("X mixes sparse and dense batches.")
        whole: Table = SparseTable(sys.modules["scipy.sparse"].vstack(matrices))
    else:
        whole = FrameTable([_join_columns([table.column(j) for table in tables]) for j in range(first.n_cols)])
    shared = [name for name in first.targets if all(name in table.targets for table in tables)]
    whole.targets = {name: _join_columns([table.targets[name] for table in tables]) for name in shared}
    whole.is_text = first.is_text
    return whole.set_names(first.columns)


def _join_columns(columns: list[Column]) -> Column:
    """Return a new column with the cells of those columns, one after another."""
    if any(values_of(column).holds in UNREADABLE for column in columns):  # It is refused only if it is read.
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
    """Return a column's cells as an array of objects, in which equal cells are the same object."""
    distinct = compiled.Distinct(column)
    codes = distinct.encode(0, column.n_rows)
    return object_array([None, *distinct.cells(0)])[codes]


def stack_rows(arrays: Iterable[Array]) -> Array:
    """Return the arrays joined along their first axis. There must be at least one.

    The result grows in place, since joining them at the end would hold them twice.
    """
    out, n_rows = None, 0
    for array in arrays:
        if out is None:
            out = array
        else:
            if n_rows + len(array) > len(out):
                out = out if out.flags.owndata and out.flags.c_contiguous else out.copy()
                # Growing by a 64th more than is needed keeps both the spare memory and the number of resizes small.
                out.resize((n_rows + len(array) + n_rows // 64, *out.shape[1:]), refcheck=False)
            out[n_rows : n_rows + len(array)] = array
        n_rows += len(array)
    assert out is not None
    if n_rows < len(out):
        out.resize((n_rows, *out.shape[1:]), refcheck=False)
    return out
