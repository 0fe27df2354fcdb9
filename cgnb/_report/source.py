"""All that a report takes from a model: what it learned of each column, and its reading and scoring of rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.labels import Labels
from .._data.tables import PART_CELLS, SparseTable, Table, rows_for
from .._encoding.reader import check_lengths, named_columns, rows_of
from .._encoding.records import WordTable
from .._estimators.base import Estimator
from .._families.base import Family
from .._model.marginals import levels_of
from .._model.scoring import PROBA, refuse_row, scorer_input
from .._runtime.dispatch import kernels
from .._runtime.threads import check_n_jobs, run
from .._statistics.bundle import Bundle
from .._statistics.counts import CategoryCounts, Counts
from .._statistics.histograms import Histograms
from .._statistics.moments import COUNT, MEAN, VARIANCE, Moments
from .._statistics.scatter import Scatter
from .._terms.transforms import IDENTITY, Transform
from .census import Entries, Numbers
from .training import ClassMoments, Histogram, Learned, LevelCounts

MOST_COLUMNS = 1000
BLOCK_CELLS = 4 * PART_CELLS  # of X
BLOCK_PROBABILITIES = 2**17  # so that they stay in cache
LEAST_BLOCK_ROWS = 2048  # however many the classes, since each has a cost for each block


class Block(NamedTuple):
    numbers: Numbers
    proba: Array
    labels: Labels | None


class Source:
    """`columns` are the model's at `places`: all of them, or else those with most evidence."""

    def __init__(self, estimator: Estimator) -> None:
        if not isinstance(estimator, Estimator):
            raise TypeError(f"Expected a fitted cgnb estimator; got a {type(estimator).__name__}.")
        model, self.n_jobs = estimator._model, estimator.n_jobs
        check_n_jobs(self.n_jobs)
        model.check_ready()
        self.model, self.classes, self.class_rows = model, model.classes, model.weight
        self.n_features, self.has_gaps = model.encoder.schema.n_features, model.encoder.gaps
        priors = model.priors.values * (model.class_weights > 0)
        self.priors = priors / priors.sum()
        evidence = model.importances.copy() if model.recipe.family.naive else None
        self.places = np.arange(min(self.n_features, MOST_COLUMNS))
        if evidence is not None and self.n_features > MOST_COLUMNS:
            self.places = np.sort(np.argpartition(-evidence, MOST_COLUMNS)[:MOST_COLUMNS])
        self.columns = [self.learned(j, None if evidence is None else float(evidence[j])) for j in self.places.tolist()]
        self.n_levels = [len(levels_of(model, j) or ()) for j in self.places.tolist()]

    def learned(self, j: int, evidence: float | None) -> Learned:
        encoder = self.model.encoder
        name, kind = encoder.keys[j], encoder.encodings[j].kind or "empty" if encoder.encodings else None
        values, observed = None, 0 * self.class_rows if kind == "empty" else None
        for family in self.model.families:
            position = int(family.columns.searchsorted(j))
            if not family.overlay and j in family.columns[position : position + 1]:
                values, observed = self.remembered(family, position)
                kind = kind or family.name
        known = observed is not None and self.class_rows.any()
        gaps = np.maximum(self.class_rows - observed, 0) * self.has_gaps if known else None
        if gaps is not None:
            gaps[gaps < 1e-9 * self.class_rows] = 0  # weights that were added in another order
        values = values if known and np.any(observed) else None
        return Learned(name if isinstance(name, str) else f"x{name}", str(kind), evidence, gaps, values, kind != "date")

    def remembered(self, family: Family, position: int) -> tuple[Any, Array | None]:
        """One of its columns' values, and each class's rows that had one."""
        statistics, j, rows = family.statistics, int(family.columns[position]), self.class_rows
        if isinstance(statistics, Bundle):
            statistics = next(iter(statistics.members.values()))
        if isinstance(statistics, Scatter):
            statistics = statistics.moments
        if isinstance(statistics, CategoryCounts):
            counts = statistics.values[:, statistics.starts[position] : statistics.starts[position + 1]]
            return LevelCounts(levels_of(self.model, j) or (), counts.T), counts.sum(axis=1)
        if isinstance(statistics, Histograms):
            return Histogram.of(*statistics.bins(position)), statistics.observed()[:, position]
        if isinstance(statistics, Moments):
            observed, means, variances = statistics.values[:, [COUNT, MEAN, VARIANCE], position].T
            kept = observed > 0
            return ClassMoments(observed[kept], means[kept], variances[kept], _transform(family, position)), observed
        if isinstance(statistics, Counts):
            sums, transform = statistics.values[:, position], _transform(family, position)
            if transform.name == "threshold":
                return LevelCounts((0, 1), np.array([np.maximum(rows - sums, 0), sums]), transform), rows
            return ClassMoments(rows[rows > 0], sums[rows > 0] / rows[rows > 0], None), rows
        return None, statistics.observed()[:, position] if self.model.encoder.encodings else None

    def blocks(self, X: object, y: object) -> Iterator[Block]:
        model, n_rows = self.model, 0
        for table in model.encoder.reader.tables(X, model.encoder.schema, named_columns(y)):
            scorer, numbers = model.scorers.get(table, sparse=table.sparse), scorer_input(model, table, self.n_jobs)
            step = max(LEAST_BLOCK_ROWS, rows_for(BLOCK_PROBABILITIES, len(self.classes)))
            step = step if table.sparse else min(step, rows_for(BLOCK_CELLS, table.n_cols))
            for start in range(0, table.n_rows, step):
                stop = min(start + step, table.n_rows)
                part, rows = _rows(numbers, start, stop)
                proba = scorer.allocate(stop - start, PROBA)
                if not run(job := kernels.Prediction(scorer, rows, PROBA, proba, 0), self.n_jobs):
                    refuse_row(model, numbers, start + job.failed_row)
                yield Block(part, proba, None if y is None else self.labels(table, y, start, stop))
            n_rows += table.n_rows
        check_lengths(n_rows, y=y)

    def labels(self, table: Table, y: object, start: int, stop: int) -> Labels:
        """Of those rows of a table, so that a long y is never converted whole."""
        span = Table().named(table.columns)
        span.n_rows, span.first_row = stop - start, table.first_row + start
        span.targets = {name: column.rows(start, stop) for name, column in table.targets.items()}
        return Batch.read(span, rows_of(y, span.first_row, span.first_row + span.n_rows), None, self.n_jobs).labels


def _transform(family: Family, position: int) -> Transform:
    """What the column's values passed through before they were measured."""
    if not family.naive:
        return IDENTITY
    if family.name == "boxcox":
        return family.terms[position].transform
    transform = family.domain if family.name == "gamma" else family.terms[0].transform
    return IDENTITY if transform.name in ("count", "share") else transform


def _rows(numbers: Table, start: int, stop: int) -> tuple[Numbers, kernels.Rows]:
    if isinstance(numbers, SparseTable):
        part = SparseTable(numbers.matrix[start:stop])
        [(_, rows)] = part.parts()
        return Entries(part.matrix.data, part.matrix.indices, part.matrix.indptr), rows
    if isinstance(numbers, WordTable):
        span = slice(numbers.starts[start], numbers.starts[stop])
        words = Entries(numbers.counts[span], numbers.column_of[span], numbers.starts[start : stop + 1] - span.start)
        return words, kernels.Sparse(*words, numbers.n_cols)
    cells = numbers.part(start, stop)
    return cells, kernels.Dense(cells)
