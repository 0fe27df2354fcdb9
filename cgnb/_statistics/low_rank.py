"""The covariances of wide data, which has fewer rows than features. Each is kept as a factor of a few rows."""

from __future__ import annotations

import sys
from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_size
from .._runtime.dispatch import compiled
from .._storage.state import State
from .moments import VARIANCE, Moments
from .products import iterate_deviations
from .removal import Removal, refuse
from .scatter import (
    PooledScatter,
    Scatter,
    check_dense_size,
    check_pooled_size,
    class_drifts,
    ledoit_wolf_intensity,
    mean_difference,
    shares_of,
)

LEAST_FEATURES = 128  # With fewer features a whole matrix takes under 128 kB, so a factor would save nothing.
# A factor's row that is shorter than this many standard deviations is the rounding error of a forgotten row. It would
# add only 1e-10 of the variance.
LEAST_FACTOR_LENGTH = 1e-5


class LowRankScatter(Scatter):
    """The moments, and class k's covariance as factors[k].T @ factors[k].

    A factor has the shape (the class's rows - 1, n_features).

    Once the factors have as many rows in all as there are features, merging gives whole matrices: one for each class if
    `keeps_classes`, and otherwise the pooled one.
    """

    __slots__ = ("factors", "keeps_classes")

    def __init__(
        self, moments: Moments, factors: list[Array], keeps_classes: bool, intensities: Array | None = None
    ) -> None:
        self.weight, self.moments, self.factors, self.intensities = moments.weight, moments, factors, intensities
        self.keeps_classes = keeps_classes

    @property
    def by_class(self) -> bool:
        return self.keeps_classes

    @staticmethod
    def suits(n_rows: int, n_features: int) -> bool:
        """Return whether a batch of that shape is better kept as factors than as whole matrices."""
        return n_rows < n_features and n_features >= LEAST_FEATURES

    @property
    def covariances(self) -> Array:  # type: ignore[override]
        """Return the whole matrices, as classes x features x features."""
        check_dense_size(*self.means.shape)
        return np.array([factor.T @ factor for factor in self.factors])

    def pool(self) -> PooledScatter:
        check_pooled_size(self.means.shape[1])
        roots = np.repeat(np.sqrt(shares_of(self.weight)), [len(factor) for factor in self.factors])
        factor = roots[:, None] * np.concatenate(self.factors)
        return PooledScatter(self.moments, factor.T @ factor)

    def dense(self, by_class: bool) -> Scatter:
        """Return the same statistics as a whole matrix for each class, or as the pooled one."""
        return Scatter(self.moments, self.covariances, self.intensities) if by_class else self.pool()

    @classmethod
    def from_batch(cls, batch: Batch, ledoit_wolf: bool, n_jobs: int | None, keeps_classes: bool = True) -> Self:
        """Return the statistics of a batch, with Ledoit-Wolf intensities if they are asked for."""
        _check_size(batch.table.n_rows, batch.table.n_cols)
        moments = Moments.from_batch(*batch, False, n_jobs)
        factors, intensities = [np.zeros((0, batch.table.n_cols))] * len(moments.weight), np.zeros(len(moments.weight))
        for k, centred, shares in iterate_deviations(batch, moments, 2 * batch.table.n_rows * batch.table.n_cols):
            if ledoit_wolf:
                intensities[k] = _intensity_from_rows(centred, shares, moments.values[k, VARIANCE], moments.weight[k])
            # The weighted deviations sum to 0, so a Householder reflection can make the first row 0.
            roots = np.sqrt(shares)[:, None]
            factors[k] = roots[1:] * (centred[1:] - centred[0] * (roots[0] / (1 + roots[0])))
        return cls(moments, factors, keeps_classes, intensities if ledoit_wolf else None)

    def merge(self, other: Scatter, places: list[int]) -> Scatter:  # type: ignore[override]
        """Return the statistics of both. A class's factors are stacked, with a row for the step between its means."""
        if not isinstance(other, LowRankScatter):
            return self.dense(other.by_class).merge(other, places)
        moments, factors = self.moments.merge(other.moments, places), list(self.factors)
        for c, k in enumerate(places):
            if other.weight[c] and not self.weight[k]:
                factors[k] = other.factors[c]
            elif other.weight[c]:
                old, new = np.sqrt(self.weight[k] / moments.weight[k]), np.sqrt(other.weight[c] / moments.weight[k])
                difference = mean_difference(self.moments.values[k], other.moments.values[c])
                factors[k] = np.vstack([old * factors[k], new * other.factors[c], old * new * difference])
        merged = LowRankScatter(moments, factors, other.by_class)
        rank, n_features = sum(map(len, factors)), self.means.shape[1]
        _check_size(rank, n_features)
        return merged if rank < n_features else merged.dense(other.by_class)

    def subtract(self, other: Scatter, removal: Removal) -> Scatter:  # type: ignore[override]
        """Return what is left. It refuses if the factors' variances no longer agree with the precise moments."""
        if not isinstance(other, LowRankScatter):
            return self.dense(other.by_class).subtract(other, removal)
        moments, factors = self.moments.subtract(other.moments, removal), list(self.factors)
        for k in np.flatnonzero(other.weight).tolist():
            left = moments.weight[k] or np.inf
            old, gone = np.sqrt(self.weight[k] / left), np.sqrt(other.weight[k] / left)
            difference = mean_difference(self.moments.values[k], other.moments.values[k])
            factor = _subtract_factors(old * factors[k], gone * np.vstack([other.factors[k], old * difference]))
            factors[k] = _principal_rows(factor, np.sqrt(moments.values[k, VARIANCE]))
        drifts = class_drifts(np.array([(factor**2).sum(axis=0) for factor in factors]), moments, removal)
        refuse((other.weight > 0)[:, None] & ~(drifts <= compiled.DIAGONAL_TOLERANCE), learned=True)
        return LowRankScatter(moments, factors, other.by_class)

    def scale(self, factor: float) -> Self:
        return type(self)(self.moments.scale(factor), self.factors, self.keeps_classes)

    def move_classes(self, places: list[int], n_classes: int) -> Self:
        known = dict(zip(places, self.factors, strict=True))
        factors = [known.get(k, self.factors[0][:0]) for k in range(n_classes)]
        return type(self)(self.moments.move_classes(places, n_classes), factors, self.keeps_classes)

    def dump(self, state: State) -> None:
        self.moments.dump(state)
        state.put("factors", np.concatenate(self.factors))
        state.put("ranks", [len(factor) for factor in self.factors])
        if not self.keeps_classes:
            state.put("pools", True)
        if self.intensities is not None:
            state.put("intensities", self.intensities)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Scatter:  # type: ignore[override]
        """Return whichever form was saved: factors, the pooled covariance, or each class's."""
        if state.has("covariance"):
            return PooledScatter.restore(state, n_classes, n_features)
        if not state.has("factors"):
            return Scatter.restore(state, n_classes, n_features)
        ranks = state.value("ranks", list)
        state.require(len(ranks) == n_classes and all(type(r) is int and r >= 0 for r in ranks), "no valid 'ranks'")
        state.require(sum(ranks) < n_features, "more factors than features")
        factors = np.split(state.floats("factors", (sum(ranks), n_features), signed=True), np.cumsum(ranks)[:-1])
        intensities = state.floats("intensities", (n_classes,)) if state.has("intensities") else None
        return cls(Moments.restore(state, n_classes, n_features), factors, not state.has("pools"), intensities)


def _check_size(n_rows: int, n_features: int) -> None:
    check_size(n_rows * n_features, "rows x features", "X's columns hold features")


def _subtract_factors(factor: Array, less: Array) -> Array:
    """Return a factor of factor.T @ factor - less.T @ less. The rows of `less` lie in the span of the factor's."""
    lengths = np.linalg.norm(factor, axis=0)
    lengths[lengths == 0] = 1
    basis, ours = np.linalg.qr((factor / lengths).T)
    theirs = (less / lengths) @ basis
    values, vectors = np.linalg.eigh(ours @ ours.T - theirs.T @ theirs)
    kept = values > 4 * len(lengths) * sys.float_info.epsilon  # Rounding alone can leave smaller eigenvalues.
    return (vectors[:, kept] * np.sqrt(values[kept])).T @ basis.T * lengths


def _principal_rows(factor: Array, spreads: Array) -> Array:
    """Return the factor whose rows are the principal axes of the same covariance, with fixed signs.

    It depends on the covariance alone. Any other factor could reveal forgotten rows.
    """
    _, lengths, axes = np.linalg.svd(factor * (spreads > 0) / np.where(spreads > 0, spreads, 1), full_matrices=False)
    # Each axis gets the sign of its first large component. Rounding could change which one is the very largest.
    is_large = np.abs(axes) > 0.7 * np.abs(axes).max(axis=1, keepdims=True)
    largest = np.take_along_axis(axes, is_large.argmax(axis=1)[:, None], 1)
    return (lengths[:, None] * np.sign(largest) * axes * spreads)[lengths > LEAST_FACTOR_LENGTH]


def _intensity_from_rows(centred: Array, shares: Array, variances: Array, weight: float) -> float:
    """Return one class's Ledoit-Wolf intensity from its centred rows, without a features x features matrix.

    The correlation matrix has the same sum of squares as the much smaller matrix of the rows' inner products.
    """
    rows = centred / np.sqrt(np.where(variances > 0, variances, 1))
    products = rows @ rows.T
    squares = float(shares @ products**2 @ shares)
    fourth_powers = float(shares @ np.diag(products) ** 2)
    trace = int(np.count_nonzero(variances))
    return ledoit_wolf_intensity(fourth_powers, squares, squares - trace**2 / len(variances), weight)
