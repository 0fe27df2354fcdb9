"""The one place where X is read and checked, before any model sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .batch import Batch, Schema
from .input import check_columns, one_row, read_table
from .raw import RawTable
from .tables import Table


class Reader(NamedTuple):
    """What one estimator takes."""

    owner: str  # the estimator's name, for messages
    takes_sparse: bool = False
    raw: bool = False  # whether columns may hold text and categories

    def table(self, X: object, schema: Schema | None = None) -> Table:
        """X as a table. With a schema, it must have those columns."""
        table = read_table(X)
        if table.sparse and not self.takes_sparse:
            raise TypeError(f"{self.owner} does not take sparse data: pass X.toarray().")
        if self.raw:
            table = RawTable(X, table)
        if schema is not None:
            check_columns(self.owner, schema.n_features, schema.columns, table.n_cols, table.columns)
        return table

    def row(self, x: object, schema: Schema, gaps: bool) -> Table:
        """One row, in any form that `predict_one` takes, as a table."""
        table = self.table([one_row(x, self.owner, schema.n_features, schema.columns, gaps)])
        table.columns = schema.columns
        return table

    def rows(self, X: object, schema: Schema, gaps: bool) -> Table:
        """A table, or one row."""
        if isinstance(X, list | tuple):
            is_table = not X or isinstance(X[0], list | tuple) or getattr(X[0], "ndim", 0) > 0
        else:
            is_table = not isinstance(X, Mapping) and getattr(X, "ndim", 2) != 1
        return self.table(X, schema) if is_table else self.row(X, schema, gaps)

    def batches(
        self, X: object, y: object, sample_weight: object, schema: Schema | None, n_jobs: int | None
    ) -> Iterator[Batch]:
        """The training rows, in at least one batch."""
        yield self.batch(X, y, sample_weight, schema, n_jobs)

    def batch(self, X: object, y: object, sample_weight: object, schema: Schema | None, n_jobs: int | None) -> Batch:
        """All the training rows at once."""
        return Batch.read(self.table(X, schema), y, sample_weight, n_jobs)
