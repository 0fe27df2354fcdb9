"""The statistics of kernel columns: each class's weight in bins that follow all the rows, and show none of them.

Rows are counted in *pieces*: one for each distinct value, until there are too many. Pieces show rows' values, so they
stay in memory. The *bins* are drawn from the pieces when they are needed, and only they are smoothed and stored.
docs/method.md gives the rules, and src/train/binning.pyx follows them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_size
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import TOO_HEAVY, ColumnStatistics, reposition
from .bin_counting import count_in_bins, count_in_pieces
from .bins import BinTable, ColumnBins, PieceTable
from .removal import Removal
from .row_weights import RowWeights

BINS = compiled.USUAL_BIN_COUNT
lazy = compiled.lazy


def check_histograms(n_classes: int, n_features: int) -> None:
    """Raise a ValueError if the usual number of bins would make the model too large."""
    check_size(n_classes * n_features * BINS, f"classes x features x {BINS} bins")


class Upkeep(NamedTuple):
    """What tells one-row learning when to draw bins and to join pieces. It passes from each draft to the next."""

    wear: Array  # How much each bin has changed since it was drawn.
    most_pieces: list[int]  # With more pieces than this, a column's may have to be joined.


@dataclass(eq=False)
class Histograms(ColumnStatistics):
    """The pieces and bins of some columns. A loaded model and a fold have only bins, which serve as their pieces."""

    weight: Array
    row_weights: RowWeights
    own_pieces: PieceTable | None
    kept_bins: BinTable | None = None  # If set, these bins are used and none are drawn, until a batch is merged.
    upkeep: Upkeep | None = None
    has_keys = True

    def __post_init__(self) -> None:
        if not compiled.all_finite(self.weight):
            raise ValueError(TOO_HEAVY)

    @classmethod
    def from_batch(cls, batch: Batch, skips_missing: bool, n_jobs: int | None, known: Self | None) -> Self:
        """Return the statistics of a batch. No piece spans an edge of the `known` ones, so the two can be merged."""
        row_weights = RowWeights.from_batch(batch)
        weight, pieces = count_in_pieces(batch, row_weights, known.pieces if known else None, skips_missing, n_jobs)
        return cls(weight, row_weights, pieces)

    def recount(self, batch: Batch, n_jobs: int | None) -> Self:
        """Return the statistics of some of its own rows, such as a fold, counted in the same bins."""
        weight, bins = count_in_bins(batch, self.table, n_jobs)
        return type(self)(weight, RowWeights.from_batch(batch), None, bins)

    @lazy
    def pieces(self) -> PieceTable:
        """Return every column's pieces."""
        return self.own_pieces or self.table.to_pieces()

    # A family reads the bins through these methods.

    @lazy
    def per_weight(self) -> Array:
        """Return each class's effective number of rows for a unit of its weight."""
        return self.row_weights.per_weight(self.weight)

    @lazy
    def table(self) -> BinTable:
        """Return every column's bins."""
        if self.kept_bins is not None:
            return self.kept_bins
        return PieceTable.stack(
            compiled.draw_bins(self.pieces, self.weight, self.per_weight), len(self.weight)
        ).to_bins()

    def bins(self, j: int) -> tuple[Array, Array, Array]:
        """Return the lows and highs of column j's bins, and their weights as bins x classes."""
        lows, highs, _, counts = self.table.column(j)
        return lows, highs, counts

    def effective_rows(self, j: int) -> Array:
        """Return column j's effective rows, as bins x classes."""
        return self.table.column(j).counts * self.per_weight

    def knots(self, j: int) -> Array:
        """Return the middle of each of column j's bins."""
        lows, highs, _ = self.bins(j)
        return (lows + np.nextafter(highs, -np.inf)) / 2

    def observed(self) -> Array:
        return (self.own_pieces or self.table).sum_by_class().T

    # These methods serve learning and forgetting.

    def merge(self, other: Self, places: list[int]) -> Self:
        """Return the statistics of both sets of rows. Folds add up in their shared bins, and otherwise pieces do."""
        if places != list(range(len(self.weight))):
            other = other.move_classes(places, len(self.weight))
        with np.errstate(over="ignore"):
            weight = self.weight + other.weight
        if not compiled.all_finite(weight):
            raise ValueError(TOO_HEAVY)
        row_weights = self.row_weights.merge(other.row_weights, self.weight, other.weight)
        if self.own_pieces is None and other.own_pieces is None and self.table.has_edges_of(other.table):
            ours, theirs = self.table, other.table
            bins = replace(ours, rows=ours.rows + theirs.rows, counts=ours.counts + theirs.counts)
            return type(self)(weight, row_weights, None, bins)
        columns = compiled.add_pieces(self.pieces, other.pieces, weight, row_weights.per_weight(weight))
        return type(self)(weight, row_weights, PieceTable.stack(columns, len(weight)))

    def subtract(self, other: Self, removal: Removal) -> Self:
        """Return what is left. It refuses only if a class would have a negative weight in a whole column."""
        weight, seen = removal.weight, removal.subtract_cells(self.observed(), other.observed())
        row_weights = self.row_weights.subtract(other.row_weights, weight, other.weight)
        ours, theirs = (each.pieces if seen.all() else each.pieces.keep_classes(seen.T > 0) for each in (self, other))
        per_weight = row_weights.per_weight(weight)
        columns = compiled.subtract_pieces(ours, theirs, weight, per_weight, row_weights.are_whole)
        return type(self)(weight, row_weights, PieceTable.stack(columns, len(weight)))

    def scale(self, factor: float) -> Self:
        row_weights = self.row_weights.scale(factor, self.weight)
        pieces = self.own_pieces and replace(self.own_pieces, counts=self.own_pieces.counts * factor)
        bins = self.kept_bins and replace(self.kept_bins, counts=self.kept_bins.counts * factor)
        return type(self)(self.weight * factor, row_weights, pieces, bins, self.upkeep)

    def drop_faint(self, least: float) -> Self:
        """Return the statistics without the faint pieces, so that the bins' range follows the recent rows."""
        pieces = self.pieces.keep_pieces(self.pieces.sum_by_piece(self.pieces.counts) >= least)
        return type(self)(self.weight, self.row_weights, pieces)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        row_weights = self.row_weights.move_classes(places, n_classes)
        pieces = self.own_pieces and self.own_pieces.move_classes(places, n_classes)
        bins = self.kept_bins and self.kept_bins.move_classes(places, n_classes)
        return type(self)(reposition(self.weight, places, n_classes), row_weights, pieces, bins, self.upkeep)

    def move_columns(self, places: list[int], n_columns: int) -> Self:
        pieces = self.own_pieces and self.own_pieces.move_columns(places, n_columns)
        bins = self.kept_bins and self.kept_bins.move_columns(places, n_columns)
        return type(self)(self.weight, self.row_weights, pieces, bins)

    # These methods serve one-row learning, in src/live/live_densities.pyx.

    def copy_for_draft(self, weight: Array) -> Self:
        row_weights = RowWeights(self.row_weights.typical.copy(), self.row_weights.fractional.copy())
        upkeep = self.upkeep or Upkeep(np.zeros(len(self.table.lows)), self.pieces.sizes.tolist())
        return type(self)(weight, row_weights, self.pieces, self.table, upkeep)

    def settle(
        self, pieces: list[tuple[Array, ...]], bins: list[ColumnBins], wear: list[Array], most_pieces: list[int]
    ) -> None:
        """Store, in place, the columns that a live term has learned. Only a draft's copy may be changed so."""
        self.own_pieces, self.kept_bins = PieceTable.stack(pieces, len(self.weight)), BinTable.stack(bins)
        self.upkeep = Upkeep(np.concatenate(wear), most_pieces)
        per_weight = self.row_weights.per_weight(self.weight)
        vars(self).update(pieces=self.own_pieces, table=self.kept_bins, per_weight=per_weight)

    # Files and pickles hold the bins, and never the pieces.

    def dump(self, state: State) -> None:
        state.put("weight", self.weight)
        self.row_weights.dump(state)
        self.table.dump(state)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        bins = BinTable.restore(state, n_classes, n_features)
        return cls(state.floats("weight", (n_classes,)), RowWeights.restore(state, n_classes), None, bins)
