"""Finds the numeric columns that run one way through the rows, as timestamps and serial numbers do."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array

LEAST_ROWS = 50  # A smaller table is likelier to have been typed in order than to have been logged.
MOST_ROWS = 500  # This many are looked at, evenly spaced.
STEPS_PER_SLIP = 50  # A clock may step back once in this many steps, as where two files were joined.


def find_clocks(batch: Batch) -> Array:
    """Return for each column of a batch of numbers whether it only rises, or only falls as where the newest come first.

    Rows are compared with the next, and with those a tenth of the table later. The second shows a clock that moves in
    few steps, such as a month, and one whose rows arrive slightly out of order.
    """
    table, weights = batch.table, batch.weights.values
    rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
    is_clock = np.zeros(table.n_cols, bool)
    if len(rows) < LEAST_ROWS:
        return is_clock
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_ROWS)).astype(int)]
    values = table.take(rows).dense(0, len(rows))
    for lag in 1, len(rows) // 10:
        n_rises, n_falls = (values[lag:] > values[:-lag]).sum(axis=0), (values[lag:] < values[:-lag]).sum(axis=0)
        forwards, backwards = np.maximum(n_rises, n_falls), np.minimum(n_rises, n_falls)
        # One step up from a constant gives a tenth of the rows at the longer lag, and a stray value gives one.
        is_clock |= (forwards > STEPS_PER_SLIP * backwards) & (forwards > len(rows) // 20)
    return is_clock
