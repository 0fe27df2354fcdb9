"""The votes of a few cells that every row falls into, such as hours, or being present and absent."""

from __future__ import annotations

import numpy as np

from .._data.checks import Array


def log_ratios(counts: Array) -> Array:
    """From classes x cells counts of rows, cells x classes logs of a cell's share in a class over its share in all.

    Each class gets a row for each cell, spread as all classes are. The ratios are then drawn towards 1 by the share of
    their chi-square that chance would give, so that a table of noise hardly votes. An empty cell or class has no vote.
    """
    by_class, by_cell = counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    n_classes, n_cells = np.count_nonzero(by_class), np.count_nonzero(by_cell)
    if n_classes < 2 or n_cells < 2:
        return np.zeros(counts.shape[::-1])
    shares = by_cell / by_cell.sum()
    expected = by_class * shares
    excess = np.divide(counts - expected, expected, out=np.zeros(counts.shape), where=expected > 0)
    chi_square, chance = (excess * (counts - expected)).sum(), (n_classes - 1) * (n_cells - 1)
    trust = (1 - chance / max(chi_square, chance)) * by_class / (by_class + n_cells)
    return np.ascontiguousarray(np.log1p(np.minimum(trust, 1 - 1e-12) * excess).T)
