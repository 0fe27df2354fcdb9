"""Training rows with their labels and weights, and the schema that they give a model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._runtime.reporting import warn
from .._runtime.threads import check_n_jobs
from .checks import Weights, check_weights, shown
from .labels import Classes, Labels, encode_rows
from .tables import Columns, Table

MANY_ROWS = 100  # from here, labels that are mostly distinct are taken for a mistake


class Schema(NamedTuple):
    """The classes and columns of a model."""

    classes: Classes
    n_features: int
    columns: Columns = None
    closed: bool = True  # whether an unknown label is an error


class Batch(NamedTuple):
    """Training rows."""

    table: Table
    labels: Labels
    weights: Weights

    @classmethod
    def read(cls, table: Table, y: object, sample_weight: object, n_jobs: int | None) -> Batch:
        check_n_jobs(n_jobs)
        labels = encode_rows(y, table.n_rows, n_jobs)
        return cls(table, labels, check_weights(sample_weight, table.n_rows, n_jobs))

    def warn_of_ids(self) -> None:
        n_rows, n_classes = self.table.n_rows, self.labels.codes.n_classes
        if n_rows >= MANY_ROWS and 2 * n_classes > n_rows:
            warn(f"y has {n_classes} distinct values in {n_rows} rows. Are they IDs or a regression target?")

    def schema(self, closed: bool = True) -> Schema:
        return Schema(self.labels.classes, self.table.n_cols, self.table.columns, closed)

    def check_known(self, classes: Classes) -> None:
        places = classes.places(self.labels.classes)
        if -1 in places:
            c = places.index(-1)
            raise ValueError(
                f"y holds the unknown label {shown(self.labels.classes.values[c])} at row "
                f"{np.argmax(self.labels.codes.array() == c)}: the classes are {shown(classes.values)}."
            )
