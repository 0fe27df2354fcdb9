"""The outputs of discriminant analysis other than predictions: `decision_function` and `transform`."""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._data.tables import Table
from .._families.linear_discriminant import LinearDiscriminant
from .._terms.whitening import LOG_TWO_PI
from .model import Model
from .scoring import JOINT, predict, refuse_row, run_scorer

# If a score is this many times the winner's margin, float64 keeps only 21 bits (6 digits) of that margin.
LARGEST_SCORE_RATIO = 2.0**32
CACHED_CELLS = 2**16  # X is projected in blocks of this many cells (512 kB), so that a block stays in the L2 cache.
LEAST_BLOCK_ROWS = 256  # A block has at least this many rows however wide X is, because BLAS is slow on thin blocks.


def decision_scores(model: Model, table: Table, n_jobs: int | None) -> Array:
    """Return `decision_function`'s scores, shape (n_rows, n_classes), or (n_rows,) for two classes.

    The differences between classes are exactly those that prediction uses. Each row is shifted so that its best score
    is scikit-learn's. If that is so large that the winner's margin would be rounded away, the best score is 0 instead.
    """
    scores = run_scorer(model, model.scorer, table, JOINT, n_jobs)
    if scores.shape[1] == 2:
        return scores[:, 1] - scores[:, 0]
    scores -= scores.max(axis=1, keepdims=True)
    losing = scores < 0
    margins = -scores.max(axis=1, keepdims=True, where=losing, initial=-np.inf)
    best = _plain_scores(model, table, n_jobs).max(axis=1, keepdims=True)
    best[~(np.abs(best) / LARGEST_SCORE_RATIO < np.maximum(margins, 1))] = 0
    scores += best
    return np.minimum(scores, np.nextafter(best, -np.inf), out=scores, where=losing)


def _plain_scores(model: Model, table: Table, n_jobs: int | None) -> Array:
    """Return the scores as scikit-learn defines them, shape (n_rows, n_classes)."""
    if isinstance(model.family, LinearDiscriminant):
        weights, offsets = model.family.decision_form
        return project(model, table, weights) + offsets
    return predict(model, table, JOINT, n_jobs) + table.n_cols * LOG_TWO_PI / 2


def project(model: Model, table: Table, matrix: Array) -> Array:
    """Return (X - the linear model's centre) @ matrix, shape (n_rows, matrix.shape[1])."""
    out = np.empty((table.n_rows, matrix.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for start, block in table.blocks(max(CACHED_CELLS, LEAST_BLOCK_ROWS * table.n_cols)):
            part = (block - model.family.centre) @ matrix
            out[start : start + len(block)] = part
            sound = np.isfinite(part).all(axis=1) & np.isfinite(block).all(axis=1)
            if not sound.all():
                refuse_row(model, table, start + int(np.argmin(sound)))
    return out
