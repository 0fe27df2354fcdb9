"""The mixture form: each class is a mixture of multivariate normal clusters. WeightedNB uses it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Term


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Mixture(Term):
    """The log of a class's mixture density at a row's coordinates, divided by a temperature.

    A coordinate is a piecewise linear function of one column. The term is always one vote, with a link. It does not
    check cells, because the columns' own terms do.
    """

    sources: Array  # (n_coordinates,). Each is the position of the column that the coordinate is computed from.
    knots: Array  # (n_coordinates, n_knots). These are values of that column.
    values: Array  # (n_coordinates, n_knots). These are the coordinate's values at the knots.
    sizes: Array  # (n_classes,). Class k owns the next sizes[k] clusters, and has at least one.
    log_shares: Array  # (n_clusters,). Each is the log of the cluster's share of its class.
    means: Array  # (n_clusters, n_coordinates)
    covariances: Array  # (n_clusters, n_coordinates, n_coordinates)
    temperature: float

    def compile(self, context: Context) -> compiled.Term:
        # The link compares each class with the best one, so a class without rows must never be the best.
        possible = np.where(context.class_weights > 0, 0, -np.inf)
        return compiled.MixtureTerm(self, context, possible)

    def tabulate_coordinate(self, coordinate: int, n_categories: int) -> Array:
        """Return the value of one coordinate for each category of its column, shape (n_categories,)."""
        return np.interp(np.arange(n_categories), self.knots[coordinate], self.values[coordinate])

    def list_used_categories(self, sizes: list[int]) -> Iterator[tuple[int, Iterable[int]]]:
        """Yield only the few commonest categories of each column, since the others move no coordinate."""
        for coordinate, j in enumerate(self.columns[self.sources].tolist()):
            yield j, np.flatnonzero(self.tabulate_coordinate(coordinate, sizes[j])).tolist()
