"""The statistics of WeightedNB's mixtures.

Each row is mapped to a point, which joins the nearest of its class's fixed centres. Each cluster keeps the sums from
which its weight, mean and covariance follow.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._storage.state import State
from .base import TOO_HEAVY, Statistics, reposition
from .removal import Removal
from .row_counts import PRIVACY_ROWS, RowCounts

# An unused centre has this for every coordinate. Points lie within a few units of 0, so none is nearest to it.
NOWHERE = 1e6


class Coordinates(NamedTuple):
    """The map from a row to a point.

    Each coordinate is a piecewise linear function of one cell. It is flat beyond its knots, and 0 for a missing value.
    For a number it approximates the normal score. For a category it is an indicator, with knots at the category's code
    and on either side.
    """

    sources: Array  # The column that each coordinate reads.
    knots: Array  # Coordinates x N_KNOTS, ascending. The last knot and its value repeat to fill a row.
    values: Array

    def points(self, rows: Array) -> Array:
        """Return the points, as rows x coordinates, of an array of rows x columns."""
        return compiled.Curves(self, rows.shape[1]).points(np.ascontiguousarray(rows))

    def select(self, positions: Array | slice) -> Coordinates:
        """Return the map that has only those coordinates."""
        return Coordinates(self.sources[positions], self.knots[positions], self.values[positions])

    def move_categories(self, codes: list[Array]) -> Coordinates:
        """Return the map with column j's category c renumbered as codes[j][c]. A dropped category's indicator is 0."""
        knots, values = self.knots.copy(), self.values.copy()
        for position, j in enumerate(self.sources.tolist()):
            if len(codes[j]):
                old = knots[position, 1]
                new = codes[j][int(old)] if 0 <= old < len(codes[j]) else -1
                knots[position] += new - old
                values[position] *= new >= 0
        return self._replace(knots=knots, values=values)


@dataclass(eq=False, repr=False)
class Clusters(Statistics):
    """The sums of each class's clusters. Tuning sets the coordinates and centres, and a later class has one cluster.

    Points lie within a few units of 0, so their sums are taken about 0 and lose no digits that matter.
    """

    weight: Array
    coordinates: Coordinates
    row_weight: float  # The weight that counts as one row.
    centres: Array  # Classes x coordinates x clusters.
    moves: Array  # Classes x clusters. The rows of cluster c are summed in cluster c + moves[k, c].
    sums: Array  # For each class and cluster, the weighted sum of the outer products of (1, point) with itself.
    n_rows: Array  # Each class's sums hold this many rows, whatever they weigh.

    @classmethod
    def empty(cls, coordinates: Coordinates, row_weight: float, centres: Array) -> Self:
        """Return the statistics of no rows, with those centres."""
        n_classes, width, n_clusters = centres.shape
        sums = np.zeros((n_classes, n_clusters, width + 1, width + 1))
        none = np.zeros(n_classes)
        return cls(none, coordinates, row_weight, centres, np.zeros((n_classes, n_clusters)), sums, none)

    def for_classes(self, places: list[int]) -> Self:
        centres = np.concatenate([self.centres, np.zeros_like(self.centres[:1])])
        return self.empty(self.coordinates, self.row_weight, centres[places])

    def of_batch(self, batch: Batch, n_jobs: int | None) -> Self:
        """Return the statistics of a batch, with the same coordinates and centres as these."""
        table, labels, weights = batch
        codes, sums = labels.codes.array(), np.zeros(self.sums.shape)
        row_weights = np.ones(table.n_rows) if weights.values is None else weights.values
        for start, block in table.blocks():
            rows = slice(start, start + len(block))
            points = self.coordinates.points(block)
            run(compiled.Gathering(points, codes[rows], row_weights[rows], self.centres, sums), n_jobs)
        return replace(self, n_rows=RowCounts.from_batch(batch).values).replace_sums(sums[:, :, 0, 0].sum(axis=1), sums)

    def standing_for(self, n_rows: Array) -> Self:
        """Return the same statistics, counted as at least that many rows of each class."""
        return replace(self, n_rows=np.maximum(self.n_rows, n_rows))

    def cap_rows(self, n_rows: Array) -> Self:
        return replace(self, n_rows=np.minimum(self.n_rows, n_rows))

    def replace_sums(self, weight: Array, sums: Array) -> Self:
        """Return a copy with new weights and sums.

        The sums of clusters that have moved are first added to those of their successors, which changes `sums`.
        """
        k, c = np.nonzero(self.moves)
        np.add.at(sums, (k, c + self.moves[k, c].astype(int)), sums[k, c])
        sums[k, c] = 0
        if not compiled.all_finite(sums):
            raise ValueError(TOO_HEAVY)
        return replace(self, weight=weight, sums=sums)

    def is_small(self, weights: Array) -> Array:
        """Return whether each weight stands for too few rows to make a cluster."""
        return weights < (PRIVACY_ROWS - 0.5) * self.row_weight

    def check_centres(self, centres: Array) -> None:
        """Raise a ValueError unless every class that has rows here has those centres."""
        if not np.array_equal(self.centres[self.weight > 0], centres[self.weight > 0]):
            raise ValueError("Another thread trained this model meanwhile, with other clusters. Try again.")

    def merge(self, other: Self, places: list[int]) -> Self:
        weight, centres, sums = self.weight.copy(), self.centres.copy(), self.sums.copy()
        for c in np.flatnonzero((weight[places] == 0) & (other.weight > 0)):  # Earlier batches lacked this class.
            centres[places[c]] = other.centres[c]
        other.check_centres(centres[places])
        with np.errstate(over="ignore", invalid="ignore"):
            weight[places] += other.weight
            sums[places] += other.sums
        n_rows = self.n_rows + reposition(other.n_rows, places, len(weight))
        return replace(self, centres=centres, n_rows=n_rows).replace_sums(weight, sums)

    def subtract(self, other: Self, removal: Removal) -> Self:
        """Return what is left. A cluster that becomes too small passes its sums to its nearest neighbour.

        It never refuses, since sums that were scaled up from a sample do not hold the very rows that are taken out.
        """
        other.check_centres(self.centres)
        taken = self.replace_sums(other.weight, other.sums.copy()).sums
        sums, moves, touched = self.sums - taken, self.moves.copy(), taken[:, :, 0, 0] > 0
        for k, c in np.argwhere(touched & self.is_small(sums[:, :, 0, 0])).tolist():
            successor = self.find_successor(k, c, moves[k], sums[k, :, 0, 0])
            if successor != c and self.is_small(sums[k, c, 0, 0]):
                owners = np.arange(len(moves[k])) + moves[k]
                moves[k, owners == c] += successor - c
                sums[k, successor] += sums[k, c]
                sums[k, c], touched[k, successor] = 0, True
        sums[(sums[:, :, 0, 0] <= compiled.RESIDUE * self.sums[:, :, 0, 0]) | (removal.weight == 0)[:, None]] = 0
        touched &= sums[:, :, 0, 0] > 0
        sums[touched] = _clip_negative_variances(sums[touched])
        n_rows = np.maximum(self.n_rows - other.n_rows, 0) * (removal.weight > 0)
        return replace(self, weight=removal.weight, moves=moves, sums=sums, n_rows=n_rows)

    def find_successor(self, k: int, c: int, moves: Array, weights: Array) -> int:
        """Return the cluster of class k that is nearest to cluster c and has rows, or c itself if no other has any."""
        distances = np.linalg.norm(self.centres[k] - self.centres[k, :, c, None], axis=0)
        distances[(moves != 0) | (weights <= 0)] = np.inf
        distances[c] = NOWHERE
        return int(np.argmin(distances))

    def scale(self, factor: float) -> Self:
        return self.replace_sums(self.weight * factor, self.sums * factor)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        arrays = {
            name: reposition(getattr(self, name), places, n_classes) for name in ("centres", "moves", "sums", "n_rows")
        }
        return type(self)(reposition(self.weight, places, n_classes), self.coordinates, self.row_weight, **arrays)

    def move_categories(self, codes: list[Array], sizes: Array) -> Self:
        return replace(self, coordinates=self.coordinates.move_categories(codes))

    def dump(self, state: State) -> None:
        sources, knots, values = self.coordinates
        state.put("sources", sources.tolist())
        state.put("knots", knots)
        state.put("values", values)
        for name in "weight", "row_weight", "centres", "moves":
            state.put(name, getattr(self, name))
        shown = self.n_rows >= PRIVACY_ROWS  # The sums of fewer would show somebody's row.
        state.put("sums", np.where(shown[:, None, None, None], self.sums, 0))
        state.put("n_rows", self.n_rows * shown)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        sources, row_weight = state.value("sources", list), state.value("row_weight", float)
        width, moves = len(sources), state.floats("moves", (n_classes, None), signed=True)
        n_clusters, owners = moves.shape[1], np.arange(moves.shape[1]) + moves
        knots, values = (state.floats(name, (width, compiled.N_KNOTS), signed=True) for name in ("knots", "values"))
        valid = 0 < width <= compiled.N_COORDINATES and all(type(j) is int and 0 <= j < n_features for j in sources)
        state.require(valid and bool((knots[:, :-1] <= knots[:, 1:]).all()), "invalid coordinates")
        valid = 0 < n_clusters <= compiled.N_CLUSTERS and bool(np.isin(owners, range(n_clusters)).all())
        state.require(valid and 0 < row_weight < np.inf, "invalid clusters")
        return cls(
            state.floats("weight", (n_classes,)),
            Coordinates(np.array(sources), knots, values),
            row_weight,
            state.floats("centres", (n_classes, width, n_clusters), signed=True),
            moves,
            state.floats("sums", (n_classes, n_clusters, width + 1, width + 1), signed=True),
            state.floats("n_rows", (n_classes,)),
        )


def _clip_negative_variances(sums: Array) -> Array:
    """Return the sums, changed in place so that no covariance has a negative eigenvalue. Weights and means stay."""
    of_means = sums[:, :, :1] * (sums[:, :1] / sums[:, :1, :1])
    variances, axes = np.linalg.eigh((sums - of_means)[:, 1:, 1:])
    sums[:, 1:, 1:] -= axes * np.minimum(variances, 0)[:, None] @ axes.transpose(0, 2, 1)
    return sums
