"""The quadratic form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Term
from .whitening import LowRank, Whitener, whiten


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Quadratic(Term):
    """constant - |A (x - mean)|^2 / 2 over all its columns. The first axis of `factors` may be 1, for all classes.

    The weight is one number, and may be negative.
    """

    means: Array  # classes x columns
    factors: Array  # classes x rank x columns: each A, which is zero below its diagonal
    constants: Array  # of each class
    covariances: Array | LowRank  # what the factors whiten; a marginal is taken from these
    tolerance: float
    origins: Array | None = None  # where a missing value stands

    @classmethod
    def of_normals(
        cls, columns: Array, means: Array, covariances: Array, tolerance: float, whiteners: list[Whitener] | None = None
    ) -> Self:
        """Normal densities. `whiteners` are the covariances', if the caller has them already."""
        whiteners = whiteners or [whiten(covariance, tolerance) for covariance in covariances]
        return cls.of_whiteners(columns, means, covariances, tolerance, whiteners)

    @classmethod
    def of_low_rank(cls, columns: Array, means: Array, covariance: LowRank, tolerance: float) -> Self:
        """Normal densities with one covariance. If it has a diagonal, this is what to add to a Normal term of that."""
        if not covariance.diagonal.any():
            return cls.of_whiteners(columns, means, covariance, tolerance, [covariance.whiten(tolerance)])
        return cls.of_whiteners(columns, means, covariance, tolerance, [covariance.correction()]).weighted(-1.0)

    @classmethod
    def of_whiteners(
        cls, columns: Array, means: Array, covariances: Array | LowRank, tolerance: float, whiteners: list[Whitener]
    ) -> Self:
        factors = np.zeros((len(whiteners), max(matrix.shape[1] for matrix, _ in whiteners), len(columns)))
        for factor, (matrix, _) in zip(factors, whiteners, strict=True):
            factor[: matrix.shape[1]] = np.linalg.qr(matrix.T, "r")
        constants = np.zeros(len(means)) + [log_scale for _, log_scale in whiteners]
        return cls(
            columns=columns,
            means=means,
            factors=factors,
            constants=constants,
            covariances=covariances,
            tolerance=tolerance,
        )

    def compile(self, context: Context) -> compiled.Term:
        weight, means = self.folded_weight, np.where(context.class_weights[:, None] > 0, self.means, 0)
        origins = np.full(len(self.columns), np.nan) if self.origins is None else np.ascontiguousarray(self.origins)
        factors = np.ascontiguousarray(self.factors * np.sqrt(np.abs(weight) / 2))
        return compiled.QuadraticTerm(
            self, context, np.ascontiguousarray(means), factors, self.constants * weight, origins, weight < 0
        )

    def select(self, positions: list[int]) -> Self:
        columns, means = self.columns[positions], self.means[:, positions]
        if isinstance(self.covariances, LowRank):
            narrow = self.of_low_rank(columns, means, self.covariances.select(positions), self.tolerance)
        else:
            narrow = self.of_normals(columns, means, self.covariances[:, positions][:, :, positions], self.tolerance)
        return replace(narrow, transform=self.transform)
