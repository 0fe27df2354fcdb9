"""The columns of X: what one pass counts and samples of each, and how each has drifted from training."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from .._data.checks import Array
from .changes import Change, has_changed, percent, to_angle
from .clocks import judge_clock
from .training import CategoryTable, Distribution, TrainingColumn

MAX_SAMPLE_ROWS = 8192  # A longer table's sample has from half this many to all, which measure a share to 1%.
MISSING_ERRORS = 4.0  # Chance passes this many standard errors once in 16,000 comparisons, and a column takes one.
# A column is far more often missing if its share has grown by this factor, or by what Cohen calls a large effect.
FAR_MORE_FACTOR = 4
FAR_MORE_EFFECT = 0.8


class SparseRows(NamedTuple):
    """Rows in the three arrays of a CSR matrix."""

    values: Array
    columns: Array
    starts: Array


Numbers: TypeAlias = Array | list[Array] | SparseRows  # These are rows as the terms read them. A list has the columns.


class Column(NamedTuple):
    """One item of a report's `columns`. `Report` describes the fields, in whose names a gap is a missing value."""

    name: str
    kind: str
    evidence: float | None
    gaps: int
    unseen: int
    training_gaps: float | None
    distribution: Distribution | None


class ColumnCounts(NamedTuple):
    """What the pass found in one column."""

    n_rows: int
    n_missing: int
    n_unseen: int  # These are its unseen categories, or in free text its unseen words.
    n_words: int
    sample: Array  # It ascends, and has no missing values.
    in_order: Array  # This has the same values in the order of their rows.


class ColumnCounter:
    """Counts the missing values, unseen categories and unseen words of some columns, and keeps a sample of the rows.

    The sample has one row, drawn at random, from every run of `stride` rows. The stride doubles as the rows grow.
    """

    def __init__(self, places: Array, n_categories: list[int], allows_missing: bool) -> None:
        self.places, self.n_categories, self.allows_missing = places, n_categories, allows_missing
        self.n_rows, self.stride, self.random = 0, 1, np.random.default_rng(0)
        self.n_missing, self.n_unseen, self.n_words = np.zeros((3, len(places)), np.int64)
        self.cells: list[Array] = []  # Each has the shape (columns, rows).
        self.truth: list[Array] = []  # These are the same rows' class numbers.

    def add(self, numbers: Numbers, truth: Array) -> None:
        """Count a block of rows. A missing value is NaN, and an unseen category has a code beyond its column's."""
        self.n_rows += len(truth)
        while self.n_rows > self.stride * MAX_SAMPLE_ROWS:
            self.halve_sample()
        if len(drawn := self.draw_rows(self.stride, len(truth))):
            self.cells.append(self.take_cells(numbers, drawn))
            self.truth.append(truth[drawn])
        if self.allows_missing:
            self.n_missing += self.count_missing(numbers)
        for i in np.flatnonzero(self.n_categories):
            assert not isinstance(numbers, SparseRows)
            codes = numbers[self.places[i]] if isinstance(numbers, list) else numbers[:, self.places[i]]
            self.n_unseen[i] += np.count_nonzero(codes >= self.n_categories[i])

    def add_words(self, i: int, is_unseen: Array) -> None:
        """Count some words of the i-th column, given whether each is unseen."""
        self.n_words[i] += len(is_unseen)
        self.n_unseen[i] += np.count_nonzero(is_unseen)

    def take_cells(self, numbers: Numbers, rows: Array) -> Array:
        """Return those rows' cells, of the shape (columns, rows)."""
        if isinstance(numbers, list):
            return np.array([numbers[j].take(rows) for j in self.places], float)
        if not isinstance(numbers, SparseRows):
            return numbers[rows].T[self.places]
        lengths = np.diff(numbers.starts)[rows]
        n_earlier = lengths.cumsum() - lengths  # The rows taken before each one have this many entries.
        entries = np.arange(lengths.sum()) + np.repeat(numbers.starts[rows] - n_earlier, lengths)
        cells = np.zeros((len(self.places) + 1, len(rows)))  # The spare last column takes the entries of all others.
        cells[self.locate(numbers.columns[entries]), np.arange(len(rows)).repeat(lengths)] = numbers.values[entries]
        return cells[:-1]

    def locate(self, columns: Array) -> Array:
        """Return each column's position among `places`. Any other column gets the position after the last."""
        table = np.full(self.places[-1] + 2, len(self.places))
        table[self.places] = np.arange(len(self.places))
        return table.take(columns, mode="clip")

    def count_missing(self, numbers: Numbers) -> Array:
        """Return each column's number of missing values."""
        if isinstance(numbers, list):
            return np.array([np.count_nonzero(np.isnan(numbers[j])) for j in self.places])
        if isinstance(numbers, SparseRows):
            positions = self.locate(numbers.columns[np.isnan(numbers.values)])
            return np.bincount(positions, minlength=len(self.places) + 1)[:-1]
        is_missing = np.isnan(numbers)
        if not is_missing.any():
            return np.zeros_like(self.n_missing)
        return np.einsum("ij->j", is_missing, dtype=np.int32)[self.places]

    def halve_sample(self) -> None:
        """Keep one of every two sampled rows, and draw later rows half as often."""
        self.stride *= 2
        if self.cells:
            cells, truth = self.join_sample()
            kept = self.draw_rows(2, len(truth))
            self.cells, self.truth = [cells.take(kept, axis=1)], [truth[kept]]

    def draw_rows(self, stride: int, n_rows: int) -> Array:
        """Return one random row from every run of `stride` rows."""
        starts = np.arange(0, n_rows, stride)
        drawn = starts + self.random.integers(stride, size=len(starts))
        return drawn[drawn < n_rows]

    def join_sample(self) -> tuple[Array, Array]:
        """Return the sample's cells, of the shape (columns, rows), and its rows' class numbers."""
        return np.concatenate(self.cells, axis=1, dtype=float), np.concatenate(self.truth)

    def summarise(self, i: int, sample: Array, in_order: Array) -> ColumnCounts:
        """Return the counts of the i-th column, with its sample both sorted and in the order of its rows."""
        n_missing, n_unseen, n_words = int(self.n_missing[i]), int(self.n_unseen[i]), int(self.n_words[i])
        return ColumnCounts(self.n_rows, n_missing, n_unseen, n_words, sample, in_order)


def describe_column(training: TrainingColumn, counts: ColumnCounts, n_training_rows: float) -> Column:
    """Return the column as the report lists it."""
    missing = None if training.missing is None else min(float(training.missing.sum()) / n_training_rows, 1.0)
    drawn = training.values.draw(counts.sample) if training.values and len(counts.sample) else None
    return Column(training.name, training.kind, training.evidence, counts.n_missing, counts.n_unseen, missing, drawn)


def find_drift(training: TrainingColumn, counts: ColumnCounts, column: Column, n_training_rows: float) -> list[Change]:
    """Return the changes in the column's missing values, its unseen categories or words, and its other values."""
    changes = [_compare_missing(column.training_gaps, n_training_rows, counts)]
    n_values = counts.n_rows - counts.n_missing
    if isinstance(training.values, CategoryTable) and counts.n_unseen:
        totals = training.values.counts.sum(axis=1)
        changes.append(_compare_unseen(totals, totals.sum(), counts.n_unseen / n_values, n_values, "categories"))
    if training.words and counts.n_unseen:
        # The words of one text are not independent, so chance is judged by the number of texts.
        share = counts.n_unseen / counts.n_words
        changes.append(_compare_unseen(training.words.totals, n_training_rows, share, n_values, "words"))
    if training.values and training.is_compared and len(counts.sample):
        moves = training.values.compare(counts.sample)
        clock = judge_clock(training.values, counts.in_order, counts.n_rows) if any(moves) else None
        changes += [clock] if clock else moves
    return [change for change in changes if change]


def _compare_missing(before: float | None, n_before: float, counts: ColumnCounts) -> Change | None:
    """Return the change in the share of missing values, if there is one."""
    now = counts.n_missing / counts.n_rows
    if before is None or not has_changed(before, n_before, now, counts.n_rows, MISSING_ERRORS):
        return None
    effect = to_angle(now, counts.n_rows) - to_angle(before, n_before)
    is_far_more = bool(now >= FAR_MORE_FACTOR * before or effect >= FAR_MORE_EFFECT)
    description = f"{percent(now)} of it is missing, against {percent(before)} in training"
    return Change(abs(now - before), description, is_far_more)


def _compare_unseen(totals: Array, n_before: float, now: float, n_now: int, what: str) -> Change | None:
    """Return the rise in the share of unseen categories or words, given how often training saw each known one.

    By Good and Turing's rule, new ones are expected to be as common as those that training saw only once.
    """
    expected = totals[totals < 1.5].sum() / totals.sum()
    if now < expected or not has_changed(expected, n_before, now, n_now):
        return None
    return Change(now - expected, f"{percent(now)} of it is {what} that training never saw", severe=True)
