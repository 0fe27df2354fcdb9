"""The joint family that lets WeightedNB use correlations: one linear and two quadratic votes on the numeric columns."""

from __future__ import annotations

from dataclasses import replace
from types import MappingProxyType
from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._data.tables import Table
from .._runtime.dispatch import compiled
from .._statistics.bundle import Bundle
from .._statistics.moments import COUNT, MEAN, Moments
from .._statistics.removal import CannotForget, Removal
from .._statistics.row_counts import RowCounts
from .._statistics.scatter import Scatter
from .._storage.state import State
from .._terms.base import Link, Live, Term
from .._terms.linear import Linear
from .._terms.quadratic import Quadratic
from .._terms.whitening import whiten
from .base import Family

# A shrinkage is how far covariances are drawn towards the columns' overall variances.
LINEAR_SHRINKAGE = 1e-4  # All the rows estimate the pooled covariance, so it only has to be made invertible.
# The first suits large classes and the second small ones. Tuning weighs the two.
QUADRATIC_SHRINKAGES = {"quadratic term": 0.01, "shrunk quadratic term": 0.3}
LINEAR_NAME = "linear term"
RANK_TOLERANCE = 1e-4  # This is in standard deviations, and far below any that shrinkage leaves.

# Real tails are heavier than normal ones, so the links limit how far a class can fall behind the best one.
LINEAR_LINK = Link(50.0, False)  # At e^-50 a class is as good as ruled out.
QUADRATIC_LINK = Link(700.0, True)  # A lead counts by its logarithm, up to about where e^-lead underflows.


class Filled(Table):
    """A view of a table of numbers in which each missing value is replaced by its column's origin."""

    def __init__(self, source: Table, origins: Array) -> None:
        self.source, self.origins = source, origins
        self.n_rows, self.n_cols, self.first_row = source.n_rows, source.n_cols, source.first_row

    def column_name(self, j: int) -> str:
        return self.source.column_name(j)

    def part(self, start: int, stop: int) -> Array:
        block = self.source.dense(start, stop)
        return np.where(np.isnan(block), self.origins, block)


def overall_mean(weights: Array, means: Array) -> Array:
    """Return each column's weighted mean of the classes x columns `means`.

    It is summed about the heaviest class's mean, so that a constant column's is exact.
    """
    weights = np.broadcast_to(weights, means.shape)
    anchors = np.take_along_axis(means, weights.argmax(axis=0)[None], 0)[0]
    shares = np.divide(weights, weights.sum(axis=0), out=np.zeros(means.shape), where=weights > 0)
    return anchors + (shares * (means - anchors)).sum(axis=0)


class FilledScatter(Bundle):
    """The covariances of each class's rows, with each missing cell at its column's origin.

    A file has nothing of a class of under five rows. So after loading, a class's scatter may lack its first few rows.
    """

    member_types = MappingProxyType({"rows": RowCounts, "scatter": Scatter})
    fixed_names = ("origins",)  # These are the columns' means, in the rows that the covariances began with.

    def empty_classes(self, classes: Array) -> Self:
        """Return these statistics with nothing left of the rows of the classes where the mask is true."""
        if not classes.any():
            return self
        places = np.where(classes, -1, np.arange(len(classes))).tolist()
        scatter = self.members["scatter"].move_classes(places, len(places))
        return type(self)({"rows": self.members["rows"].empty_classes(classes), "scatter": scatter}, self.fixed)

    def standing_for(self, n_rows: Array) -> Self:
        """Return the same statistics, counted as at least that many rows of each class."""
        rows = self.members["rows"]
        rows = rows.with_values(rows.weight, np.maximum(rows.values, n_rows))
        return type(self)({**self.members, "rows": rows}, self.fixed)

    def subtract(self, other: Self, removal: Removal) -> Self:
        """Return what is left. A class whose scatter lacks some rows, and cannot give these up, starts again empty."""
        ours, theirs = self.members["scatter"], other.members["scatter"]
        lacks_rows = ~np.isclose(ours.weight, self.weight, rtol=1e-9, atol=0)
        if not lacks_rows.any():
            return super().subtract(other, removal)
        try:
            own_removal = Removal.of(ours.weight, theirs.weight, removal.peaks, removal.typical_weight)
            scatter = ours.subtract(theirs, own_removal)
        except CannotForget as refusal:
            if not lacks_rows[refusal.k]:
                raise
            dropped = np.arange(len(self.weight)) == refusal.k
            return self.empty_classes(dropped).subtract(other.empty_classes(dropped), removal)
        rows = self.members["rows"].subtract(other.members["rows"], removal)
        return type(self)({"rows": rows, "scatter": scatter}, self.fixed)

    def dump(self, state: State) -> None:
        Bundle.dump(self.empty_classes(self.members["rows"].is_small), state)


class Correlations(Family[FilledScatter]):
    """The family that adds the votes of linear and quadratic discriminant analysis to those of single columns."""

    name = "correlations"
    statistics_type = FilledScatter
    is_joint = True
    lags = True
    vote_names = (LINEAR_NAME, *QUADRATIC_SHRINKAGES)

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: FilledScatter | None
    ) -> FilledScatter:
        rows = RowCounts.from_batch(batch)
        if known is None:
            moments = Moments.from_batch(*batch, True, n_jobs).values
            shown = ~rows.is_small[:, None]  # With the other classes' means, this one would give a small class's away.
            origins = overall_mean(moments[:, COUNT] * shown, moments[:, MEAN] * shown)
        else:
            origins = known.fixed["origins"]
        scatter = Scatter.from_batch(batch._replace(table=Filled(batch.table, origins)), False, n_jobs)
        return FilledScatter({"rows": rows, "scatter": scatter}, {"origins": origins})

    def live_terms(self) -> list[Term]:
        """Return the terms, and a copy of the moments that learns but does not vote.

        The copy declines a row that could overflow the covariances or leave them too few digits, so that such a row is
        refused by its own call.
        """
        moments = self.statistics.members["scatter"].moments
        check = Live(columns=self.columns, form=compiled.LiveMoments, statistics=moments.copy_for_draft(moments.weight))
        return [check, *self.terms]

    def build_terms(self) -> list[Term]:
        """Return the three terms. In them a class of under five rows has the broad normal of all the other rows."""
        statistics = self.statistics.empty_classes(self.statistics.members["rows"].is_small)
        scatter, origins = statistics.members["scatter"], statistics.fixed["origins"]
        weight, covariances = scatter.weight, scatter.covariances
        shares, centre = weight / (weight.sum() or 1), overall_mean(weight[:, None], scatter.means)
        means = np.where(weight[:, None] > 0, scatter.means, centre)
        # A link measures from the best class, which must be one that has rows.
        possible = np.where(statistics.weight > 0, 0, -np.inf)
        pooled = np.tensordot(shares, covariances, 1)
        overall = np.diag(np.diag(pooled) + shares @ (means - centre) ** 2)

        matrix, _ = whiten((1 - LINEAR_SHRINKAGE) * pooled + LINEAR_SHRINKAGE * overall, RANK_TOLERANCE)
        positions = (means - centre) @ matrix
        slopes = positions @ matrix.T
        terms: list[Term] = [
            Linear(
                columns=self.columns,
                slopes=slopes,
                origins=origins,
                constants=possible + slopes @ (origins - centre) - (positions**2).sum(axis=1) / 2,
                name=LINEAR_NAME,
                link=LINEAR_LINK,
            )
        ]
        deviations = (means - centre) * np.sqrt(shares)[:, None]
        covariances = np.where(weight[:, None, None] > 0, covariances, pooled + deviations.T @ deviations)
        for name, shrinkage in QUADRATIC_SHRINKAGES.items():
            shrunk = (1 - shrinkage) * covariances + shrinkage * overall
            normals = Quadratic.of_normals(self.columns, means, shrunk, RANK_TOLERANCE)
            constants = possible + normals.constants
            terms.append(replace(normals, constants=constants, origins=origins, name=name, link=QUADRATIC_LINK))
        return terms
