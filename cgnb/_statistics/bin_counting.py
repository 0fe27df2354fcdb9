"""Count a batch's rows for `Histograms`, either in given bins or in new pieces.

A piece is a narrow interval of one column. The pieces' edges follow the ranks of all the rows, and of any class that
would otherwise lie in too few pieces.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.tables import rows_for
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .bins import BinTable, PieceTable, bounds_of
from .row_weights import RowWeights

SORTED_ROWS = 2**14  # A larger batch takes its edges from a sample, since sorting would cost more than counting.
SAMPLED_ROWS = 2**11  # This gives some twenty rows for each edge.
SORTED_CELLS = 2**22  # So many are sorted at a time (32 MB), unless one column has more.
GOLDEN_RATIO = (1 + 5**0.5) / 2  # Its multiples place the sampled rows, so that no period in the rows is followed.
MISJUDGED_BULK = 0.25  # This is over twice a bin's bulk, which is its share of rows / (rank (1 - rank))^0.75.
CLASS_STEPS = 8  # A class that lies in a narrow range is cut into this many pieces, if there is room.
# A table of pieces x classes is counted in while it has at most this many numbers for each cell of the batch. Clearing
# and reading it then costs about as much as noting each cell's piece.
COUNTS_PER_CELL = 4


class _Pieces(NamedTuple):
    """The pieces in which `PieceCounting` counts. `sizes` has shape (n_columns,), the next four (n_pieces,)."""

    sizes: Array  # each column's number of pieces
    edges: Array  # each piece's lower edge
    lows: Array  # the least value found in it
    highs: Array  # the greatest value found in it
    rows: Array  # its number of rows, if there are weights or places
    places: Array | None  # each cell's piece as columns x rows, if that is noted in place of counting by class


def count_in_bins(batch: Batch, bins: BinTable, n_jobs: int | None) -> tuple[Array, BinTable]:
    """Return the classes' weights, and those bins with the batch's rows in place of their own."""
    is_empty = bins.sizes == 0
    edges = np.insert(bins.lows, bins.starts[:-1][is_empty], -np.inf)  # Every column needs somewhere to count.
    weight, pieces, counts = _count(batch, bins.sizes + is_empty, edges, True, n_jobs, by_class=True)
    kept = np.repeat(~is_empty, bins.sizes + is_empty) if is_empty.any() else slice(None)
    return weight, BinTable(bins.starts, bins.lows, bins.highs, pieces.rows[kept], counts[kept])


def count_in_pieces(
    batch: Batch, row_weights: RowWeights, known: PieceTable | None, skips_missing: bool, n_jobs: int | None
) -> tuple[Array, PieceTable]:
    """Return the classes' weights, and pieces whose edges are their outermost rows. None spans a `known` edge."""
    table, weights = batch.table, batch.weights.values
    if weights is not None and not row_weights.are_whole:  # Ranks go by effective rows.
        weights = weights / np.where(row_weights.typical > 0, row_weights.typical, 1)[batch.labels.codes.array()]
    is_sampled = table.n_rows > SORTED_ROWS
    if is_sampled:
        strata = np.arange(SAMPLED_ROWS)
        rows = ((strata + strata * GOLDEN_RATIO % 1) * (table.n_rows / SAMPLED_ROWS)).astype(np.intp)
        edges = _rank_edges(table.take(rows).dense(0, len(rows)), None if weights is None else weights[rows], True)
    else:
        edges = _rank_edges(table.dense(0, table.n_rows), weights, False)
    if table.n_rows <= compiled.DISTINCT_ROWS:  # Each value has its own piece.
        return _count_between(batch, [edges], skips_missing, n_jobs)
    known_edges = [] if known is None else [known.pad(known.lows), known.pad(known.highs)]
    weight, pieces = _count_between(batch, [edges, *known_edges], skips_missing, n_jobs)

    # Count again if the pieces turn out too coarse, for all the rows or for some class.
    per_weight = row_weights.per_weight(weight)
    crowded = compiled.find_crowded_classes(pieces, pieces.sum_by_class(), per_weight)
    misjudged = _find_misjudged_columns(pieces, per_weight, edges) if is_sampled else np.zeros(table.n_cols, bool)
    columns = np.flatnonzero(misjudged | crowded.any(axis=1))
    if not len(columns):
        return weight, pieces
    most_edges = min((CLASS_STEPS + 1) * int(crowded.sum(axis=1).max()), 2 * compiled.most_bins_for(len(weight)))
    class_edges, step = np.full((table.n_cols, most_edges), np.inf), rows_for(SORTED_CELLS, table.n_rows)
    for some in np.split(columns, range(step, len(columns), step)):
        values = np.vstack([block[:, some] for _, block in table.blocks()])
        if misjudged[some].any():
            edges[some[misjudged[some]]] = _rank_edges(values[:, misjudged[some]], weights, False)
        for j, column in zip(some.tolist(), values.T, strict=True):
            found = _class_edges(column, batch, crowded[j], most_edges)
            class_edges[j, : len(found)] = found
    return _count_between(batch, [edges, class_edges, *known_edges], skips_missing, n_jobs)


def _count(
    batch: Batch, sizes: Array, edges: Array, skips_missing: bool, n_jobs: int | None, by_class: bool
) -> tuple[Array, _Pieces, Array]:
    """Return the classes' weights, the pieces from each edge to the next, and their counts as pieces x classes.

    Column j has sizes[j] edges. A piece without rows has an infinite low and high. Unless `by_class`, there are no
    counts, and the pieces have `places` instead.
    """
    table, labels, weights = batch
    weight, counts = np.zeros(len(labels.classes)), np.zeros((len(edges) * by_class, len(labels.classes)))
    lows, highs, n_rows = np.full(len(edges), np.inf), np.full(len(edges), -np.inf), np.zeros(len(edges))
    places = None if by_class else np.full((table.n_cols, table.n_rows), -1, np.int32)
    pieces = _Pieces(sizes.astype(float), edges, lows, highs, n_rows, places)
    for start, rows in table.parts():
        part = compiled.LabelledRows(rows, labels.codes, weights.values, start)
        if not run(compiled.PieceCounting(part, weight, counts, pieces, skips_missing), n_jobs):
            table.check_cells(start, skips_missing)
            i, j, value = next(table.find(lambda x: np.abs(x) >= compiled.LARGEST_BINNED, start))
            raise ValueError(f"X is too large at {table.place(i, j)}: {value} is beyond 2^500. Rescale the data.")
    if weights.values is None and by_class:
        np.einsum("bk->b", counts, out=n_rows)
    return weight, pieces, counts


def _count_between(
    batch: Batch, edge_sets: list[Array], skips_missing: bool, n_jobs: int | None
) -> tuple[Array, PieceTable]:
    """Return the classes' weights, and the pieces that have rows. Each set is columns x edges, padded with infinity."""
    edges = np.hstack([np.full((batch.table.n_cols, 1), -np.inf), *edge_sets])
    if len(edge_sets) > 1:
        edges.sort()
    is_used = edges < np.inf
    is_used[:, 1:] &= edges[:, 1:] > edges[:, :-1]
    sizes, edges, n_classes = is_used.sum(axis=1), edges[is_used], len(batch.labels.classes)
    by_class = len(edges) * n_classes <= COUNTS_PER_CELL * batch.table.n_rows * batch.table.n_cols
    weight, pieces, dense = _count(batch, sizes, edges, skips_missing, n_jobs, by_class)
    lengths, classes, counts = compiled.sparse_counts(dense) if by_class else _gather_entries(batch, pieces)
    kept = np.flatnonzero(pieces.lows < np.inf)  # The others have no entries.
    starts, highs = kept.searchsorted(bounds_of(sizes)), np.nextafter(pieces.highs[kept], np.inf)
    bounds = bounds_of(lengths[kept])
    return weight, PieceTable(starts, pieces.lows[kept], highs, pieces.rows[kept], bounds, classes, counts, n_classes)


def _gather_entries(batch: Batch, pieces: _Pieces) -> tuple[Array, ...]:
    """Return each piece's number of entries, and their classes and counts, from the pieces' `places`."""
    assert pieces.places is not None
    codes = batch.labels.codes.array()
    by_class = _order_by_class(codes, len(batch.labels.classes))
    columns = [
        compiled.gather_entries(places, int(size), by_class, codes, batch.weights.values)
        for places, size in zip(pieces.places, pieces.sizes.tolist(), strict=True)
    ]
    return tuple(np.concatenate(each) for each in zip(*columns, strict=True))


def _order_by_class(codes: Array, n_classes: int) -> Array:
    """Return the stable order of the class codes. NumPy sorts integers of up to 16 bits in linear time."""
    return codes.astype(np.min_scalar_type(n_classes)).argsort(kind="stable")


def _rank_edges(rows: Array, weights: Array | None, sampled: bool) -> Array:
    """Return columns x edges, padded with infinity: at each value if they are few, or else at steps of their ranks."""
    values = np.array(rows.T, order="C")
    if weights is None:
        values.sort()
        return compiled.first_edges(values, np.ones(values.shape), sampled)
    values[:, weights == 0] = np.nan
    order = values.argsort()
    return compiled.first_edges(np.take_along_axis(values, order, 1), weights[order], sampled)


def _class_edges(values: Array, batch: Batch, is_chosen: Array, most: int) -> Array:
    """Return at most that many edges for one column: around each chosen class's values, and at steps among them."""
    codes, weights = batch.labels.codes.array(), batch.weights.values
    rows = np.flatnonzero(is_chosen[codes] & ~np.isnan(values) & (weights is None or weights > 0))
    if not len(rows):
        return values[:0]
    rows = rows[values[rows].argsort()]
    ordered = values[rows[_order_by_class(codes[rows], len(is_chosen))]]
    sizes = np.bincount(codes[rows], minlength=len(is_chosen))[is_chosen]
    n_steps = int(np.clip(most // len(sizes) - 1, 1, CLASS_STEPS))
    ranks = (1 - np.cos(np.linspace(0, np.pi, n_steps + 1))) / 2  # They lie closer in the tails.
    edges = ordered[((sizes.cumsum() - sizes)[:, None] + (sizes[:, None] - 1) * ranks).round().astype(np.intp)]
    edges[:, -1] = np.nextafter(edges[:, -1], np.inf)
    edges = np.unique(edges)
    return edges[:: math.ceil(len(edges) / most)]


def _find_misjudged_columns(pieces: PieceTable, per_weight: Array, edges: Array) -> Array:
    """Return for each column whether a sample's edges left a piece far too heavy, as they do when few rows matter."""
    with np.errstate(all="ignore"):
        totals = pieces.sum_by_piece(pieces.counts * per_weight[pieces.classes])
        shares = pieces.pad(totals / pieces.repeat_for_bins(pieces.sum_by_column(totals)))
        ranks = (shares.cumsum(axis=1) - shares / 2)[shares < np.inf]
        shares = shares[shares < np.inf]
        heavy = shares > MISJUDGED_BULK * (ranks * (1 - ranks)) ** 0.75
    last_edges = edges.max(axis=1, where=edges < np.inf, initial=-np.inf)
    beyond = (pieces.highs <= pieces.repeat_for_bins(edges[:, 0])) | (pieces.lows >= pieces.repeat_for_bins(last_edges))
    unforeseen = beyond | (shares > 16 / SAMPLED_ROWS)
    has_several_values = np.nextafter(pieces.lows, np.inf) < pieces.highs
    return pieces.sum_by_column(1.0 * (heavy & unforeseen & has_several_values)) > 0
