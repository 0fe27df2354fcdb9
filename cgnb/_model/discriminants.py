"""What discriminant analysis gives beside predictions: scikit-learn's scores, and projections."""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._data.tables import Table
from .._families.linear_discriminant import LinearDiscriminant
from .._terms.whitening import LOG_TWO_PI
from .model import Model
from .scoring import JOINT, predict, refuse_row, run_scorer

BLUR = 2.0**32  # a score this many times the winner's margin keeps only 6 digits of that margin
CACHED_CELLS = 2**16  # of X at a time, so that its products with every class stay in cache
LEAST_ROWS = 256  # at a time, however wide, for the sake of BLAS


def decision_scores(model: Model, table: Table, n_jobs: int | None) -> Array:
    """The differences between classes are those that prediction finds, and the best score is the plain one.

    Where that is so large that it would round the winner's margin away, the best score is 0 instead.
    """
    scores = run_scorer(model, model.scorer, table, JOINT, n_jobs)
    if scores.shape[1] == 2:
        return scores[:, 1] - scores[:, 0]
    scores -= scores.max(axis=1, keepdims=True)
    losing = scores < 0
    margins = -scores.max(axis=1, keepdims=True, where=losing, initial=-np.inf)
    best = _plain_scores(model, table, n_jobs).max(axis=1, keepdims=True)
    best[~(np.abs(best) / BLUR < np.maximum(margins, 1))] = 0
    scores += best
    return np.minimum(scores, np.nextafter(best, -np.inf), out=scores, where=losing)


def _plain_scores(model: Model, table: Table, n_jobs: int | None) -> Array:
    """Rows x classes, as scikit-learn defines `decision_function`."""
    if isinstance(model.family, LinearDiscriminant):
        weights, offsets = model.family.decision_form
        return project(model, table, weights) + offsets
    return predict(model, table, JOINT, n_jobs) + table.n_cols * LOG_TWO_PI / 2


def project(model: Model, table: Table, matrix: Array) -> Array:
    """(X - the centre of a linear model) @ matrix"""
    out = np.empty((table.n_rows, matrix.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for start, block in table.blocks(max(CACHED_CELLS, LEAST_ROWS * table.n_cols)):
            part = out[start : start + len(block)] = (block - model.family.centre) @ matrix
            sound = np.isfinite(part).all(axis=1) & np.isfinite(block).all(axis=1)
            if not sound.all():
                refuse_row(model, table, start + int(np.argmin(sound)))
    return out
