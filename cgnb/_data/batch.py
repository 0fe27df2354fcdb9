"""Defines a batch of training rows with their labels and weights, and the schema that such rows give a model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._runtime.threads import check_n_jobs
from .._runtime.warnings import warn
from .checks import Weights, check_weights, shown
from .labels import Classes, Labels, encode_rows
from .tables import Columns, Table

# From this many rows, labels that are mostly distinct are taken for a mistake. A small example may well have them.
ID_WARNING_ROWS = 100


class Schema(NamedTuple):
    """A schema describes the columns that a model expects."""

    n_features: int
    columns: Columns = None
    targets: tuple[str, ...] = ()  # columns that training took as labels or weights, and prediction ignores
    has_vocabulary: bool = False  # whether its columns are the words of dicts, which may come and go
    weighted_by: str | None = None  # the target that gave the rows their weights
    unread: frozenset[int] = frozenset()  # the columns that a table with names may lack


class Batch(NamedTuple):
    """A batch holds some training rows, with a label and a weight for each."""

    table: Table
    labels: Labels
    weights: Weights

    @classmethod
    def read(cls, table: Table, y: object, sample_weight: object, n_jobs: int | None) -> Batch:
        """Return a checked batch. `y` and `sample_weight` are arrays, or the names of columns that were set aside."""
        check_n_jobs(n_jobs)
        table.weighted_by = None
        if isinstance(y, str):
            y = get_named_column(table, y, "y")
        if isinstance(sample_weight, str):
            table.weighted_by = sample_weight
            sample_weight = get_named_column(table, sample_weight, "sample_weight")
        try:
            return cls(table, encode_rows(y, table.n_rows, n_jobs), check_weights(sample_weight, table.n_rows, n_jobs))
        except ValueError as error:
            if table.first_row:
                raise ValueError(
                    f"In the batch that starts at row {table.first_row}, counting from 0 there: {error}"
                ) from None
            raise

    def warn_of_ids(self) -> None:
        """Warn if most rows have a label of their own."""
        n_rows, n_classes = self.table.n_rows, self.labels.codes.n_classes
        if n_rows >= ID_WARNING_ROWS and 2 * n_classes > n_rows:
            warn(f"y has {n_classes} distinct values in {n_rows} rows. Are they IDs or a regression target?")

    @property
    def schema(self) -> Schema:
        """Return the schema that a new model takes from these rows."""
        table = self.table
        return Schema(table.n_cols, table.columns, tuple(table.targets), table.has_vocabulary, table.weighted_by)

    def adapt_to_model(self, classes: Classes | None, weighted_by: str | None, is_open: bool) -> Batch:
        """Return the batch as an existing model learns it.

        Labels take the spellings of the model's classes. Rows without weights take them from the column `weighted_by`,
        if they have it. `is_open` says whether the model may gain new classes.
        """
        table, labels, weights = self
        if classes is not None:
            labels = labels.respell(classes, learning=is_open)
        if weights.values is None and weighted_by is not None and weighted_by in table.targets:
            weights = check_weights(table.targets[weighted_by], table.n_rows)
        return Batch(table, labels, weights)

    def check_known(self, classes: Classes, advice: str = " To learn a new class, call add_classes first.") -> None:
        """Raise a ValueError, which ends with the advice, for a label that is not one of the classes."""
        places = classes.places(self.labels.classes)
        if -1 in places:
            c = places.index(-1)
            raise ValueError(
                f"y holds the unknown label {shown(self.labels.classes.values[c])} at row "
                f"{self.table.first_row + np.argmax(self.labels.codes.array() == c)}: "
                f"the classes are {shown(classes.values)}.{advice}"
            )


def get_named_column(table: Table, name: str, argument: str) -> Any:
    """Return the column of X that has that name. `argument` is what named it, such as "y", for the message."""
    if name not in table.targets:
        has = "it has no names, so pass a 1d array"
        if table.columns:
            from difflib import get_close_matches

            near = get_close_matches(name, [str(column) for column in table.columns], 1)
            has = f"the nearest is {shown(near[0])}" if near else f"its columns are {shown(table.columns)}"
        raise ValueError(f"{argument}={shown(name)} names no column of X: {has}.")
    return table.targets[name]
