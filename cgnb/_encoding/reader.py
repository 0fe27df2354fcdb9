"""Turns the containers that an estimator takes into tables and batches, and matches their columns with a model's."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeGuard

from .._data.batch import Batch, Schema
from .._data.columns import is_arrow
from .._data.input import check_not_empty, read_table
from .._data.names import check_columns
from .._data.streams import collect, is_stream, lengthen_first_batch, split_into_batches, stream_tables
from .._data.tables import Records, Table
from .matching import select_by_name, set_targets_aside
from .records import WordTable, make_dense_table, schema_of, schema_with_words


class Reader(NamedTuple):
    """A reader knows which containers one estimator takes. Its methods take the model's schema, or None at first.

    Their `targets` name the columns of X that hold labels or weights, which are set aside.
    """

    owner: str  # the estimator's name, for messages
    takes_sparse: bool = False
    raw: bool = False  # whether columns may hold text and categories
    absent_zeros: bool = False  # whether a key that a dict lacks is a zero
    learns_words: bool = False  # whether an unknown key then becomes a column, or is skipped
    markers: bool = False  # whether a marker among categories, such as "NA", is a missing value

    def table(self, X: object, schema: Schema | None = None, targets: Collection[str] = ()) -> Table:
        """Return all the rows of X. With a schema, X must have those columns, and may have its targets too."""
        if isinstance(X, Iterator) and not is_arrow(X):
            return collect(list(self.tables(X, schema, targets)))
        table = self.read(X, schema, targets)
        check_not_empty(table.n_rows, table.n_cols)
        return self.accept(table, schema, targets)

    def tables(self, X: object, schema: Schema | None, targets: Collection[str] = ()) -> Iterator[Table]:
        """Yield the rows of X as `table` returns them, but a batch at a time if X is a stream."""
        if not is_stream(X):
            yield self.table(X, schema, targets)
            return

        def read_batch(batch: object) -> Table:
            """Return a batch as a table. From the second on, `schema` is that of the first."""
            return self.read(batch, schema, targets)

        for table in stream_tables(X, read_batch, _targets(schema, targets)):
            accepted = self.accept(table, schema, targets)
            schema = schema or Schema(accepted.n_cols, accepted.columns, (), accepted.has_vocabulary)
            yield accepted

    def read(self, X: object, schema: Schema | None, targets: Collection[str]) -> Table:
        """Return rows that are in memory as a table, whose columns are not yet matched with the schema's."""
        if self.takes_texts(schema):
            from .._data.texts import read_texts  # Only raw tables need this module.

            if texts := read_texts(X, schema is not None, schema and schema.columns):
                return texts
        return read_table(X, self.takes_sparse, _targets(schema, targets))

    def takes_texts(self, schema: Schema | None) -> bool:
        """Return whether a string is a whole row, as it is for a raw table that has or will have just one column."""
        return self.raw and (schema is None or schema.n_features == 1)

    def accept(self, table: Table, schema: Schema | None, targets: Collection[str]) -> Table:
        """Return the table with the schema's columns, or raise an error if the estimator cannot take it."""
        if self.raw:
            table = set_targets_aside(table, [*targets, *named_columns(schema and schema.weighted_by)], schema)
        if isinstance(table, Records):
            return self.read_records(table, schema)
        if schema and table.with_index and not set(schema.columns or ()) <= set(table.columns or ()):
            # Training saw this table's pandas index as an ordinary column.
            table.with_index.first_row = table.first_row
            table = table.with_index
        if table.sparse and not self.takes_sparse:
            raise TypeError(f"{self.owner} does not take sparse data: pass X.toarray().")
        if schema is not None:
            table = select_by_name(table, schema, self.owner) if self.raw else table
            check_columns(self.owner, schema.n_features, schema.columns, table.n_cols, table.columns)
        return table

    def read_records(self, records: Records, schema: Schema | None) -> Table:
        """Return a list of dicts as a table. Without a schema, their keys give the columns."""
        if self.absent_zeros and (schema is None or self.learns_words):
            schema = schema_with_words(records.rows, records.targets, schema)
        elif schema is None:
            schema = schema_of(records.rows, records.targets, self.raw)
        check_not_empty(records.n_rows, schema.n_features)
        table = WordTable(records, schema) if self.absent_zeros else make_dense_table(records, schema, self.raw)
        table.targets, table.first_row = records.targets, records.first_row
        return table.set_names(schema.columns)

    @property
    def for_training(self) -> Reader:
        """Return the reader for training rows, in which a model of counts learns new words."""
        return self._replace(learns_words=True) if self.absent_zeros else self

    def batches(
        self, X: object, y: object, sample_weight: object, schema: Schema | None, n_jobs: int | None
    ) -> Iterator[Batch]:
        """Yield the training rows, in at least one batch."""
        if not is_stream(X) and not isinstance(y, str):
            yield self.batch(X, y, sample_weight, schema, n_jobs)
            return
        stop = 0
        tables = self.tables(X, schema, named_columns(y, sample_weight))
        if self.raw and schema is None and is_stream(X):
            tables = lengthen_first_batch(tables)
        for table in chain.from_iterable(map(split_into_batches, tables)):
            start, stop = stop, stop + table.n_rows
            yield Batch.read(table, rows_of(y, start, stop), rows_of(sample_weight, start, stop), n_jobs)
        check_lengths(stop, y=y, sample_weight=sample_weight)

    def batch(self, X: object, y: object, sample_weight: object, schema: Schema | None, n_jobs: int | None) -> Batch:
        """Return all the training rows as one batch."""
        return Batch.read(self.table(X, schema, named_columns(y, sample_weight)), y, sample_weight, n_jobs)


def named_columns(*arguments: object) -> list[str]:
    """Return those of the arguments, such as y and sample_weight, that name a column of X."""
    return [argument for argument in arguments if isinstance(argument, str)]


def _targets(schema: Schema | None, named: Collection[str]) -> Collection[str]:
    """Return the names of the columns to set aside: those named in this call, and those that training named."""
    return named if schema is None else (*named, *schema.targets)


def _has_rows(values: object) -> TypeGuard[Sequence[object]]:
    """Return whether an argument has an item for each row, and is not a name, a number or None."""
    return hasattr(values, "__len__") and not isinstance(values, str) and getattr(values, "ndim", 1) > 0


def check_lengths(n_rows: int, **arguments: object) -> None:
    """Raise a ValueError for an argument that has items, but not `n_rows` of them."""
    for name, values in arguments.items():
        if _has_rows(values) and len(values) != n_rows:
            raise ValueError(f"Inconsistent numbers of samples: X has {n_rows} rows, but {name} has {len(values)}.")


def rows_of(values: object, start: int, stop: int) -> object:
    """Return the labels or weights that go with one batch of a stream."""
    if is_stream(values):
        raise ValueError("Beside a stream, y and sample_weight must name its columns, or be in memory.")
    return getattr(values, "iloc", values)[start:stop] if _has_rows(values) else values
