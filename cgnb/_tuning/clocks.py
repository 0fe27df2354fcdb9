"""This module finds clocks: numeric columns that run one way through the rows, as timestamps and serial numbers do."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.tables import Table
from .._encoding.cells import Cells
from .._model.clocks import Clocks
from .._model.model import Model

LEAST_CLOCK_ROWS = 50  # A smaller table is likelier to have been typed in order than to have been logged.
MOST_INSPECTED_ROWS = 500  # This many evenly spaced rows show a trend, at a cost that does not grow with the table.
STEPS_PER_SLIP = 50  # A clock may step back once in this many steps, as where two files were joined.


def find_trends(numbers: Array) -> Array:
    """Return whether each column runs one way through the rows, of which there must be ten or more.

    Rows are compared with the next, and with those a tenth of the table later. The second shows a clock that moves in
    few steps, such as a month, and one whose rows arrive slightly out of order.
    """
    values = numbers[np.linspace(0, len(numbers) - 1, min(len(numbers), MOST_INSPECTED_ROWS)).astype(int)]
    has_trend = np.zeros(values.shape[1], bool)
    for lag in 1, len(values) // 10:
        n_rises, n_falls = (values[lag:] > values[:-lag]).sum(axis=0), (values[lag:] < values[:-lag]).sum(axis=0)
        forwards, backwards = np.maximum(n_rises, n_falls), np.minimum(n_rises, n_falls)
        # One step up from a constant gives a tenth of the rows at the longer lag, and a stray value gives one.
        has_trend |= (forwards > STEPS_PER_SLIP * backwards) & (forwards > len(values) // 20)
    return has_trend


def find_clocks(model: Model, numbers: Array, batch: Batch) -> Clocks | None:
    """Return the clocks of a batch, or None if it has none. `numbers` has some of its rows, in their order.

    A clock is a numeric column that only rises, or that only falls as where the newest rows come first.
    """
    if len(numbers) < LEAST_CLOCK_ROWS:
        return None
    is_clock = find_trends(numbers)
    encodings = model.encoder.encodings
    is_clock &= [encoding.reads == "numbers" for encoding in encodings]
    if not is_clock.any():
        return None
    without_bins = np.flatnonzero(is_clock & [encoding.kind != "kernel" for encoding in encodings])
    clocks = Clocks(is_clock, np.zeros((len(is_clock), 2)))
    return cover_rows(clocks, without_bins, model, batch.table, batch.weights.values)


def cover_rows(clocks: Clocks, columns: Array, model: Model, table: Table, weights: Array | None) -> Clocks:
    """Return the clocks with those columns' ranges widened to hold the table's rows that have weight."""
    rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
    if not len(columns) or not len(rows):
        return clocks
    cells = Cells(table, model.encoder.encodings, 1, is_training=True)
    return clocks.cover(columns, cells.for_scoring(False, columns.tolist()).take(rows).array)
