"""The one place where X is read and checked, before any model sees it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .batch import Batch, Schema
from .input import check_columns, is_sparse, read_table
from .one_row import cells_of, is_one_row, sparse_row
from .tables import Table


class Reader(NamedTuple):
    """What one estimator takes."""

    owner: str  # the estimator's name, for messages
    takes_sparse: bool = False
    raw: bool = False  # whether columns may hold text and categories
    absent_zeros: bool = False  # whether a key that a dict lacks is a zero

    def table(self, X: object, schema: Schema | None = None) -> Table:
        """X as a table. With a schema, it must have those columns."""
        table = read_table(X)
        if table.sparse and not self.takes_sparse:
            raise TypeError(f"{self.owner} does not take sparse data: pass X.toarray().")
        if schema is not None:
            check_columns(self.owner, schema.n_features, schema.columns, table.n_cols, table.columns)
        return table

    def plain_row(self, x: object, schema: Schema, gaps: bool) -> object:
        """One row, in any form that `predict_one` takes, as a list of cells or a CSR matrix."""
        if is_sparse(x):
            return sparse_row(x, self.owner, schema)
        return cells_of(x, self.owner, schema, gaps, self.absent_zeros)

    def row(self, x: object, schema: Schema, gaps: bool) -> Table:
        """The same as a table."""
        row = self.plain_row(x, schema, gaps)
        table = self.table([row] if isinstance(row, list) else row)
        table.columns = schema.columns
        return table

    def rows(self, X: object, schema: Schema, gaps: bool) -> Table:
        """A table, or one row."""
        return self.row(X, schema, gaps) if is_one_row(X) else self.table(X, schema)

    def batches(
        self, X: object, y: object, sample_weight: object, schema: Schema | None, n_jobs: int | None
    ) -> Iterator[Batch]:
        """The training rows, in at least one batch."""
        yield self.batch(X, y, sample_weight, schema, n_jobs)

    def batch(self, X: object, y: object, sample_weight: object, schema: Schema | None, n_jobs: int | None) -> Batch:
        """All the training rows at once."""
        return Batch.read(self.table(X, schema), y, sample_weight, n_jobs)
