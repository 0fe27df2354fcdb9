"""The numeric columns' covariances, and the linear and quadratic terms that vote by them."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.batch import Batch
from ..._data.checks import Array
from ..._data.tables import Table
from ..._statistics.moments import COUNT, MEAN, Moments
from ..._statistics.scatter import Scatter
from ..._storage.state import State
from ..._terms.base import Link, Term
from ..._terms.linear import Linear
from ..._terms.quadratic import Quadratic
from ..._terms.whitening import whiten

# Each is how far its covariances are drawn towards the columns' overall variances.
LINEAR_SHRINKAGE = 1e-4  # all the rows estimate the pooled one, so it needs only to be invertible
QUADRATIC_SHRINKAGES = {"quadratic term": 0.01, "shrunk quadratic term": 0.3}  # for large classes, and for small ones
LINEAR_NAME = "linear term"
N_TERMS = 1 + len(QUADRATIC_SHRINKAGES)
TOLERANCE = 1e-4  # on a deviation: far below any that shrinkage leaves
# Real tails are heavier than normal ones. A class is as good as ruled out at e^-50, and a quadratic term's lead
# counts only by its logarithm.
LINEAR_LINK, QUADRATIC_LINK = Link(50.0, False), Link(700.0, True)


class Filled(Table):
    """Some columns of a table of numbers, with each gap at its column's origin."""

    def __init__(self, source: Table, places: Array, origins: Array | float) -> None:
        self.source, self.places, self.origins = source, places, origins
        self.n_rows, self.n_cols, self.first_row = source.n_rows, len(places), source.first_row

    def column_name(self, j: int) -> str:
        return self.source.column_name(int(self.places[j]))

    def part(self, start: int, stop: int) -> Array:
        block = self.source.dense(start, stop)[:, self.places]
        return np.where(np.isnan(block), self.origins, block)


def overall_mean(weights: Array, means: Array) -> Array:
    """Of classes x columns means, about those of the heaviest class, so that a constant column's is exact."""
    weights = np.broadcast_to(weights, means.shape)
    anchors = np.take_along_axis(means, weights.argmax(axis=0)[None], 0)[0]
    shares = np.divide(weights, weights.sum(axis=0), out=np.zeros(means.shape), where=weights > 0)
    return anchors + (shares * (means - anchors)).sum(axis=0)


def observed_means(numbers: Batch, columns: Array, n_jobs: int | None) -> Array:
    table, labels, weights = numbers
    moments = Moments.from_batch(Filled(table, columns, np.nan), labels, weights, True, n_jobs).values
    return overall_mean(moments[:, COUNT], moments[:, MEAN])


class Correlations(NamedTuple):
    columns: Array
    origins: Array  # where their gaps stand: their means in the first training call
    scatter: Scatter

    @classmethod
    def from_batch(cls, numbers: Batch, columns: Array, origins: Array, n_jobs: int | None) -> Correlations:
        filled = numbers._replace(table=Filled(numbers.table, columns, origins))
        return cls(columns, origins, Scatter.from_batch(filled, False, n_jobs))

    def terms(self) -> list[Term]:
        weight, covariances = self.scatter.weight, self.scatter.covariances
        shares, centre = weight / weight.sum(), overall_mean(weight[:, None], self.scatter.means)
        means = np.where(weight[:, None] > 0, self.scatter.means, centre)
        possible = np.where(weight > 0, 0, -np.inf)  # a link measures from the best class, which must have rows
        pooled = np.tensordot(shares, covariances, 1)
        overall = np.diag(np.diag(pooled) + shares @ (means - centre) ** 2)

        matrix, _ = whiten((1 - LINEAR_SHRINKAGE) * pooled + LINEAR_SHRINKAGE * overall, TOLERANCE)
        positions = (means - centre) @ matrix
        slopes = positions @ matrix.T
        terms: list[Term] = [
            Linear(
                columns=self.columns,
                slopes=slopes,
                origins=self.origins,
                constants=possible + slopes @ (self.origins - centre) - (positions**2).sum(axis=1) / 2,
                name=LINEAR_NAME,
                link=LINEAR_LINK,
            )
        ]
        covariances = np.where(weight[:, None, None] > 0, covariances, overall)
        for name, shrinkage in QUADRATIC_SHRINKAGES.items():
            shrunk = (1 - shrinkage) * covariances + shrinkage * overall
            normals = Quadratic.of_normals(self.columns, means, shrunk, TOLERANCE)
            constants = possible + normals.constants
            terms.append(replace(normals, constants=constants, origins=self.origins, name=name, link=QUADRATIC_LINK))
        return terms

    def dump(self, state: State) -> None:
        state.put("columns", self.columns.tolist())
        state.put("origins", self.origins)
        self.scatter.dump(state)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Correlations:
        columns = state.value("columns", list)
        valid = {*map(type, columns)} == {int} and columns == sorted(set(columns) & set(range(n_features)))
        state.require(valid, "invalid columns for the correlations")
        origins = state.floats("origins", (len(columns),), signed=True)
        return cls(np.array(columns), origins, Scatter.restore(state, n_classes, len(columns)))
