"""Whether one column all but gives the label away."""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .changes import percent
from .training import NORMAL_SHARES, ClassMoments, Histogram, Learned, LevelCounts

ERRORS_LEFT = 0.12  # at most, of those made by always guessing the commonest class
LEAST_ERRORS = 8  # that such guessing must make, for their absence to be more than luck
OUTWEIGHS_TRAINING = 100  # the same for rows of X, where training's own counts showed no leak
APART = 2  # neighbouring classes' means, in units of the sum of their deviations
LEAST_ROWS = 20  # of a class, for its deviation to be believed


def accuracy_if_telling(counts: Array, least_errors: float) -> float | None:
    """Of guessing each value's commonest class, given values x classes counts. A row that is alone there is an error.

    None unless that leaves few errors, even with a standard error added.
    """
    commonest, class_rows = counts.max(axis=1), counts.sum(axis=0)
    n_rows = class_rows.sum()
    errors, without = max(n_rows - commonest[commonest > 1].sum(), 0), n_rows - class_rows.max()
    return 1 - errors / n_rows if without >= least_errors and errors + errors**0.5 <= ERRORS_LEFT * without else None


def by_class_ranges(counts: Array) -> Array:
    """Ordered values' counts, pooled into one range for each class: in the order of their mean ranks, and as large."""
    rows, below = counts.sum(axis=0), np.append(0, counts.sum(axis=1).cumsum())
    middles = (below[1:] + below[:-1]) / 2
    order = np.argsort(middles @ counts / np.where(rows > 0, rows, 1))
    starts = np.unique(middles.searchsorted(np.append(0, rows[order].cumsum())))
    return np.add.reduceat(counts, starts[starts < len(counts)])


def leak_in_counts(counts: Array, gaps: Array, ordered: bool, where: str, least_errors: float) -> str | None:
    if gaps.any() and (accuracy := accuracy_if_telling(np.array([counts.sum(axis=0), gaps]), least_errors)):
        return f"its gaps alone get {percent(accuracy)} of the rows {where} right"
    if counts.sum() - counts.max(axis=1).sum() > ERRORS_LEFT * (counts.sum() - counts.sum(axis=0).max() + gaps.sum()):
        return None  # pooling could not mend that
    for each in [by_class_ranges(counts), counts] if ordered else [counts]:
        if accuracy := accuracy_if_telling(np.vstack([each, gaps]), least_errors):
            return f"alone it gets {percent(accuracy)} of the rows {where} right"
    return None


def leak_in_training(column: Learned, class_rows: Array) -> str | None:
    values, gaps = column.values, 0 * class_rows if column.gaps is None else column.gaps
    if values is not None and not isinstance(values, ClassMoments):
        return leak_in_counts(values.counts, gaps, isinstance(values, Histogram), "in training", LEAST_ERRORS)
    if gaps.any() and (leak := leak_in_counts((class_rows - gaps)[None], gaps, False, "in training", LEAST_ERRORS)):
        return leak
    if values is None or values.variances is None or (enough := values.rows >= LEAST_ROWS).sum() < 2:
        return None
    order = np.argsort(values.means[enough])
    means, deviations = values.means[enough][order], np.sqrt(values.variances[enough][order])
    apart = (np.diff(means) > APART * (deviations[1:] + deviations[:-1])).all()
    most = values.rows[enough].sum() > (1 - ERRORS_LEFT) * class_rows.sum()
    return "in training, its values hardly overlap between classes" if apart and most else None


def leak_in_sample(column: Learned, ascending: Array, truth: Array, gaps: Array) -> str | None:
    """`truth` has the class of each value, and `gaps` each class's rows that have none."""
    n_rows, n_classes, ordered = len(ascending), len(gaps), not isinstance(column.values, LevelCounts)
    if ordered:  # runs that are short in the tails, where a rare class would lie, and keep equal values together
        starts = ascending.searchsorted(ascending[(NORMAL_SHARES * n_rows).astype(np.intp)])
    else:
        starts = np.flatnonzero(ascending[1:] != ascending[:-1]) + 1
    bounds = np.concatenate([[0], starts, [n_rows]])
    firsts = np.repeat(np.arange(len(starts) + 1) * n_classes, bounds[1:] - bounds[:-1])
    counts = np.bincount(firsts + truth, minlength=(len(starts) + 1) * n_classes).reshape(-1, n_classes)
    least_errors = LEAST_ERRORS if isinstance(column.values, ClassMoments) else OUTWEIGHS_TRAINING
    return leak_in_counts(counts, gaps, ordered, "of X", least_errors)
