"""All that a report takes from a model: what it learned of each column, and how it reads and scores rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.frames import FrameTable
from .._data.labels import Labels
from .._data.tables import PART_CELLS, SparseTable, Table, rows_for
from .._encoding.reader import check_lengths, named_columns, rows_of
from .._encoding.records import WordTable
from .._estimators.base import Estimator
from .._families.base import Family
from .._families.text import TextFamily
from .._model.importances import importances
from .._model.marginals import categories_of
from .._model.scoring import PROBA, refuse_row, scorer_input
from .._runtime.dispatch import compiled
from .._runtime.threads import check_n_jobs, run
from .._statistics.bundle import Bundle
from .._statistics.counts import CategoryCounts, Counts
from .._statistics.histograms import Histograms
from .._statistics.moments import COUNT, MEAN, VARIANCE, Moments
from .._statistics.scatter import Scatter
from .._terms.transforms import IDENTITY, Transform
from .columns import Numbers, SparseRows
from .training import CategoryTable, ClassMoments, Histogram, KnownWords, TrainingColumn

MAX_COLUMNS = 1000  # The sample of this many columns takes 64 MB.
MAX_BLOCK_CELLS = 4 * PART_CELLS  # A block has at most this many cells of X.
BLOCK_PROBABILITIES = 2**17  # These take 1 MB, and so stay in cache.
# Each class has a cost in each block, so a block of many classes has this many rows, within a limit of 8 MB.
MIN_BLOCK_ROWS = 2048
MAX_BLOCK_PROBABILITIES = 2**20


class Block(NamedTuple):
    """Some rows of X, as the model read and scored them. `proba` has the shape (rows, classes)."""

    numbers: Numbers
    proba: Array
    labels: Labels | None
    words: dict[int, Array]  # These are the hashed words of each text column, by its position in `Source.columns`.


class Source:
    """A fitted model, as a report sees it.

    `columns` describes the model's columns at `places`. Those are all of them, or the MAX_COLUMNS with most evidence.
    """

    def __init__(self, estimator: Estimator) -> None:
        if not isinstance(estimator, Estimator):
            raise TypeError(f"Expected a fitted cgnb estimator; got a {type(estimator).__name__}.")
        model, self.n_jobs = estimator._finish_model(), estimator.n_jobs
        check_n_jobs(self.n_jobs)
        model.check_ready()
        self.model, self.classes = model, model.classes
        # Whole weights are frequencies. Others, such as a survey's, count as Kish's effective number of rows.
        self.row_weight = model.typical_weight if (model.weight % 1).any() else model.background.row_weight
        self.class_rows = model.weight / self.row_weight
        self.n_features, self.allows_missing = model.encoder.schema.n_features, model.encoder.skips_missing
        priors = model.priors.values * (model.class_weights > 0)
        self.priors = priors / priors.sum()
        evidence = importances(model) if model.recipe.family.naive else None
        self.places = np.arange(min(self.n_features, MAX_COLUMNS))
        if evidence is not None and self.n_features > MAX_COLUMNS:
            self.places = np.sort(np.argpartition(-evidence, MAX_COLUMNS)[:MAX_COLUMNS])
        self.observed_by_family: dict[str, Array] = {}
        self.columns = [
            self.describe_column(j, None if evidence is None else float(evidence[j])) for j in self.places.tolist()
        ]
        self.n_categories = [len(categories_of(model, j) or ()) for j in self.places.tolist()]

    def describe_column(self, j: int, evidence: float | None) -> TrainingColumn:
        """Return what the model remembers of its column j."""
        encoder = self.model.encoder
        key = encoder.keys[j]
        kind = (encoder.encodings[j].kind or "empty") if encoder.encodings else None
        observed = np.zeros_like(self.class_rows) if kind == "empty" else None  # each class's rows that had a value
        values, words = None, None
        for family in self.model.families:
            position = int(family.columns.searchsorted(j))
            if not family.is_joint and j in family.columns[position : position + 1]:
                values, observed = self.recall_values(family, position)
                words = _recall_words(family, position)
                kind = kind or family.name
        missing = None
        if observed is not None and self.class_rows.any():
            missing = np.maximum(self.class_rows - observed, 0) * self.allows_missing
            missing[missing < 1e-9 * self.class_rows] = 0  # The two sums added their weights in different orders.
        if missing is None or not np.any(observed):
            values = None
        name = key if isinstance(key, str) else f"x{key}"
        is_time = kind == "date" or (self.model.ranges is not None and np.isfinite(self.model.ranges[j]).any())
        return TrainingColumn(name, str(kind), evidence, missing, values, words, is_compared=not is_time)

    def recall_values(self, family: Family, position: int) -> tuple[Any, Array | None]:
        """Return the values of one of the family's columns, and each class's rows that had one, where known."""
        statistics, j, rows = family.statistics, int(family.columns[position]), self.class_rows
        if isinstance(statistics, Bundle):
            statistics = next(iter(statistics.members.values()))
        if isinstance(statistics, Scatter):
            statistics = statistics.moments
        if isinstance(statistics, CategoryCounts):
            start, stop = statistics.starts[position : position + 2]
            counts = statistics.values[:, start:stop] / self.row_weight
            return CategoryTable(categories_of(self.model, j) or (), counts.T), counts.sum(axis=1)
        if isinstance(statistics, Histograms):
            lows, highs, counts = statistics.bins(position)
            return Histogram.from_bins(lows, highs, counts / self.row_weight), self.count_observed(family, position)
        if isinstance(statistics, Moments):
            observed, means, variances = statistics.values[:, [COUNT, MEAN, VARIANCE], position].T
            rows, kept = observed / self.row_weight, observed > 0
            transform = _find_transform(family, position)
            return ClassMoments(rows[kept], means[kept], variances[kept], transform), rows
        if isinstance(statistics, Counts):
            sums, transform = statistics.values[:, position] / self.row_weight, _find_transform(family, position)
            if transform.name == "threshold":
                return CategoryTable((0, 1), np.array([np.maximum(rows - sums, 0), sums]), transform), rows
            return ClassMoments(rows[rows > 0], sums[rows > 0] / rows[rows > 0], None), rows
        return None, self.count_observed(family, position) if self.model.encoder.encodings else None

    def count_observed(self, family: Family, position: int) -> Array:
        """Return each class's rows that had a value in one of the family's columns. All are counted at once."""
        if family.name not in self.observed_by_family:
            self.observed_by_family[family.name] = family.statistics.observed() / self.row_weight
        return self.observed_by_family[family.name][:, position]

    def score_blocks(self, X: object, y: object) -> Iterator[Block]:
        """Yield the rows of X a block at a time, and raise for a row that the model refuses."""
        model, n_rows = self.model, 0
        text_columns = [i for i, column in enumerate(self.columns) if column.words]
        for table in model.encoder.reader.tables(X, model.encoder.schema, named_columns(y)):
            scorer, numbers = model.scorers.get(table, sparse=table.sparse), scorer_input(model, table, self.n_jobs)
            step = max(MIN_BLOCK_ROWS, rows_for(BLOCK_PROBABILITIES, len(self.classes)))
            step = min(step, rows_for(MAX_BLOCK_PROBABILITIES, len(self.classes)))
            step = step if table.sparse else min(step, rows_for(MAX_BLOCK_CELLS, table.n_cols))
            for start in range(0, table.n_rows, step):
                stop = min(start + step, table.n_rows)
                part, rows = _slice_rows(numbers, start, stop)
                proba = scorer.allocate(stop - start, PROBA)
                if not run(job := compiled.Prediction(scorer, rows, PROBA, proba, 0), self.n_jobs):
                    refuse_row(model, numbers, start + job.failed_row)
                texts = {i: numbers.words(int(self.places[i])) for i in text_columns}
                words = {i: text.keys[text.starts[start] : text.starts[stop]] for i, text in texts.items()}
                yield Block(part, proba, None if y is None else self.read_labels(table, y, start, stop), words)
            n_rows += table.n_rows
        check_lengths(n_rows, y=y)

    def read_labels(self, table: Table, y: object, start: int, stop: int) -> Labels:
        """Return the labels of those rows of a table, so that a long y is never converted whole."""
        span = FrameTable([]).set_names(table.columns)  # It only carries the targets, so it needs no cells.
        span.n_rows, span.first_row = stop - start, table.first_row + start
        span.targets = {name: column.rows(start, stop) for name, column in table.targets.items()}
        return Batch.read(span, rows_of(y, span.first_row, span.first_row + span.n_rows), None, self.n_jobs).labels


def _recall_words(family: Family, position: int) -> KnownWords | None:
    """Return the words of one of the family's columns, if it is free text and had any."""
    if not isinstance(family, TextFamily):
        return None
    hashes, counts = family.words_of(position)
    totals = counts.sum(axis=0)
    return KnownWords(hashes, totals) if totals.any() else None


def _find_transform(family: Family, position: int) -> Transform:
    """Return the transform that the column's values passed through before they were measured."""
    if not family.naive:
        return IDENTITY
    if family.name == "boxcox":
        return family.terms[position].transform
    transform = family.domain if family.name == "gamma" else family.terms[0].transform
    return IDENTITY if transform.name in ("count", "share") else transform


def _slice_rows(numbers: Table, start: int, stop: int) -> tuple[Numbers, compiled.Rows]:
    """Return some rows twice: as arrays for the report, and in the form that the scorer takes."""
    if isinstance(numbers, SparseTable):
        part = SparseTable(numbers.matrix[start:stop])
        [(_, rows)] = part.parts()
        return SparseRows(part.matrix.data, part.matrix.indices, part.matrix.indptr), rows
    if isinstance(numbers, WordTable):
        span = slice(numbers.starts[start], numbers.starts[stop])
        words = SparseRows(numbers.counts[span], numbers.column_of[span], numbers.starts[start : stop + 1] - span.start)
        return words, compiled.Sparse(*words, numbers.n_cols)
    cells = numbers.part(start, stop)
    return cells, compiled.Dense(cells)
