"""A batch's rows, counted in narrow pieces of each column. They may show a row's value, so no model keeps them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.tables import rows_for
from .._runtime.dispatch import kernels
from .._runtime.threads import run

SORTED_ROWS = 2**14  # at most. The edges of a larger batch come from a sample
SAMPLED_ROWS = 2**11
SORTED_CELLS = 2**22  # at a time, unless one column has more
GOLDEN_RATIO = (1 + 5**0.5) / 2


class Pieces(NamedTuple):
    """As the arrays of `Histograms`."""

    weight: Array
    lows: Array
    highs: Array
    counts: Array


def tally(batch: Batch, edges: Array, gaps: bool, n_jobs: int | None, closes: bool = True) -> Pieces:
    """From each of columns x edges to the next. If it `closes`, the pieces fit their rows, and empty ones go."""
    table, labels, weights = batch
    weight, counts = np.zeros(len(labels.classes)), np.zeros((*edges.shape, len(labels.classes)))
    lows, highs = np.full(edges.shape, np.inf), np.full(edges.shape, -np.inf)
    for start, rows in table.parts():
        job = kernels.Tally(rows, labels.codes, weights.values, start, weight, counts, edges, lows, highs, gaps)
        if not run(job, n_jobs):
            table.check_cells(start, gaps)
            i, j, value = next(table.find(lambda x: np.abs(x) >= kernels.LARGEST_BINNED, start))
            raise ValueError(f"X is too large at {table.place(i, j)}: {value} is beyond 2^500. Rescale the data.")
    if closes:
        job.close()
    return Pieces(weight, lows, highs, counts)


def pieces_of(batch: Batch, known_edges: Array, gaps: bool, n_jobs: int | None) -> Pieces:
    """They follow the rows' ranks. None that has several values spans one of the known edges."""
    table, weights = batch.table, batch.weights.values

    def between(own_edges: Array) -> Pieces:
        unread = np.full((table.n_cols, 1), -np.inf)
        edges = np.sort(np.hstack([unread, own_edges, known_edges]))
        return tally(batch, edges[:, : (edges < np.inf).sum(axis=1).max()].copy(), gaps, n_jobs)

    if table.n_rows <= SORTED_ROWS:
        return between(_edges(table.dense(0, table.n_rows), weights, False))
    strata = np.arange(SAMPLED_ROWS)
    rows = ((strata + strata * GOLDEN_RATIO % 1) * (table.n_rows / SAMPLED_ROWS)).astype(np.intp)
    edges = _edges(table.take(rows).dense(0, len(rows)), None if weights is None else weights[rows], True)
    pieces = between(edges)
    if not len(columns := np.flatnonzero(_misjudged(pieces, edges))):
        return pieces
    step = rows_for(SORTED_CELLS, table.n_rows)
    for some in np.split(columns, range(step, len(columns), step)):
        edges[some] = _edges(np.vstack([block[:, some] for _, block in table.blocks()]), weights, False)
    return between(edges)


def _edges(rows: Array, weights: Array | None, sampled: bool) -> Array:
    values = np.array(rows.T, order="C")
    if weights is None:
        values.sort()
        return kernels.first_edges(values, np.ones(values.shape), sampled)
    values[:, weights == 0] = np.nan
    order = values.argsort()
    return kernels.first_edges(np.take_along_axis(values, order, 1), weights[order], sampled)


def _misjudged(pieces: Pieces, edges: Array) -> Array:
    """For each column, whether a sample left a piece far too heavy, as it does when few rows matter."""
    with np.errstate(all="ignore"):
        totals = pieces.counts @ np.ones(len(pieces.weight))
        shares = totals / totals.sum(axis=1, keepdims=True)
        ranks = shares.cumsum(axis=1) - shares / 2
        heavy = shares > kernels.HEAVY_BULK * (ranks * (1 - ranks)) ** 0.75
    last_edges = edges.max(axis=1, keepdims=True, where=edges < np.inf, initial=-np.inf)
    beyond = (pieces.highs <= edges[:, :1]) | (pieces.lows >= last_edges)
    unforeseen = beyond | (shares > 16 / SAMPLED_ROWS)
    return (heavy & unforeseen & (np.nextafter(pieces.lows, np.inf) < pieces.highs)).any(axis=1)
