"""Finds a column that all but gives the label away, in training's statistics or in the sample of X.

A column leaks if guessing the commonest class for each of its values removes nearly all the errors that guessing one
class for every row makes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .changes import percent
from .training import NORMAL_SHARES, CategoryTable, ClassMoments, Histogram, TrainingColumn

MAX_ERRORS_LEFT = 0.12  # A leak leaves at most this share of those errors.
MIN_ERRORS = 8  # There must be this many errors to remove, for their absence to be more than luck.
MIN_ERRORS_AGAINST_TRAINING = 100  # X must have this many, to outweigh training's own counts that showed no leak.
MIN_SEPARATION = 2  # Normal classes whose means are this many times the sum of their deviations apart overlap by 2%.
MIN_ROWS_FOR_DEVIATION = 20  # From this many rows, a class's deviation is known to about a sixth.


class Leak(NamedTuple):
    """What shows that a column leaks."""

    size: float  # This is the share of the errors that the column removes.
    description: str


def find_leak_in_training(column: TrainingColumn, class_rows: Array) -> Leak | None:
    """Return the leak that the model's own statistics show, given each class's rows in training."""
    values, missing = column.values, 0 * class_rows if column.missing is None else column.missing
    if values is not None and not isinstance(values, ClassMoments):
        return _find_leak_in_counts(values.counts, missing, isinstance(values, Histogram), "in training", MIN_ERRORS)
    leak = _find_leak_in_missing(class_rows - missing, missing, "in training", MIN_ERRORS)
    if leak or values is None or values.variances is None:
        return leak
    large = values.rows >= MIN_ROWS_FOR_DEVIATION
    if large.sum() < 2 or values.rows[large].sum() <= (1 - MAX_ERRORS_LEFT) * class_rows.sum():
        return None
    order = np.argsort(values.means[large])
    distances, deviations = np.diff(values.means[large][order]), np.sqrt(values.variances[large][order])
    widths = deviations[1:] + deviations[:-1]
    if not (distances > MIN_SEPARATION * widths).all():
        return None
    overlap = (widths / distances).max()
    size = math.erf(1 / overlap / 2**0.5) if overlap else 1.0
    return Leak(size, "in training, its values hardly overlap between classes")


def find_leak_in_sample(column: TrainingColumn, ascending: Array, truth: Array, missing: Array) -> Leak | None:
    """Return the leak that the sample shows. `truth` has each value's class, and `missing` each class's other rows."""
    n_rows, n_classes = len(ascending), len(missing)
    is_ordered = not isinstance(column.values, CategoryTable)
    if is_ordered:  # These runs are short in the tails, where a rare class would lie, and keep equal values together.
        starts = ascending.searchsorted(ascending[(NORMAL_SHARES * n_rows).astype(np.intp)])
    else:
        starts = np.flatnonzero(ascending[1:] != ascending[:-1]) + 1
    n_runs = len(starts) + 1
    runs = np.repeat(np.arange(n_runs), np.diff(starts, prepend=0, append=n_rows))
    counts = np.bincount(runs * n_classes + truth, minlength=n_runs * n_classes).reshape(n_runs, n_classes)
    min_errors = MIN_ERRORS if isinstance(column.values, ClassMoments) else MIN_ERRORS_AGAINST_TRAINING
    return _find_leak_in_counts(counts, missing, is_ordered, "of X", min_errors)


def _find_leak_in_missing(present: Array, missing: Array, where: str, min_errors: float) -> Leak | None:
    """Return the leak in whether the column is missing, given each class's rows with and without a value."""
    return _try_guessing(np.array([present, missing]), "whether it is missing", where, min_errors)


def _find_leak_in_counts(counts: Array, missing: Array, is_ordered: bool, where: str, min_errors: float) -> Leak | None:
    """Return the leak in counts of the shape (values, classes), beside each class's missing values."""
    present = counts.sum(axis=0)
    if missing.any() and (leak := _find_leak_in_missing(present, missing, where, min_errors)):
        return leak
    if present.sum() - counts.max(axis=1).sum() > MAX_ERRORS_LEFT * (present.sum() - present.max() + missing.sum()):
        return None  # Pooling the values could only add errors.
    for table in [_pool_by_class(counts), counts] if is_ordered else [counts]:
        if leak := _try_guessing(np.vstack([table, missing]), "its value", where, min_errors):
            return leak
    return None


def _try_guessing(counts: Array, clue: str, where: str, min_errors: float) -> Leak | None:
    """Return a leak if guessing each value's commonest class leaves few errors, even with a standard error added.

    `counts` has the shape (values, classes). A row that is alone at its value counts as an error.
    """
    commonest, class_rows = counts.max(axis=1), counts.sum(axis=0)
    n_rows = class_rows.sum()
    errors, errors_without = max(n_rows - commonest[commonest > 1].sum(), 0), n_rows - class_rows.max()
    if errors_without < min_errors or errors + errors**0.5 > MAX_ERRORS_LEFT * errors_without:
        return None
    description = f"{clue} alone gets {percent(1 - errors / n_rows)} of the rows {where} right"
    return Leak(float(1 - errors / errors_without), description)


def _pool_by_class(counts: Array) -> Array:
    """Pool the counts of ordered values into one range for each class, as large as that class.

    The ranges follow the order of the classes' mean ranks.
    """
    rows, below = counts.sum(axis=0), np.append(0, counts.sum(axis=1).cumsum())
    middles = (below[1:] + below[:-1]) / 2
    order = np.argsort(middles @ counts / np.where(rows > 0, rows, 1))
    starts = np.unique(middles.searchsorted(np.append(0, rows[order].cumsum())))
    return np.add.reduceat(counts, starts[starts < len(counts)])
