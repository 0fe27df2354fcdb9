"""The quadratic form: a multivariate normal distribution for each class, as in discriminant analysis."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Term
from .whitening import LowRank, Whitener, whiten_each


class QuadraticParameters(NamedTuple):
    """The contiguous arrays that `compiled.QuadraticTerm` copies, with the term's weight folded in."""

    means: Array  # (n_classes, n_columns)
    factors: Array  # (n_classes, rank, n_columns), or (1, rank, n_columns) if the classes share one
    constants: Array  # (n_classes,)
    origins: Array  # (n_columns,). A missing value is replaced by its column's origin.
    negative: bool  # If true, the squares are added rather than subtracted.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Quadratic(Term):
    """A class's constant - |A (x - mean)|^2 / 2, where x holds all the term's columns and A is the class's factor.

    The weight is one number, and may be negative.
    """

    means: Array  # (n_classes, n_columns)
    factors: Array  # (n_classes, rank, n_columns), each upper triangular. If all classes share one, there is only one.
    constants: Array  # (n_classes,)
    covariances: Array | LowRank  # The factors whiten these. They are kept so that marginals can be taken.
    tolerance: float  # A direction whose standardised deviation is smaller than this is left out.
    origins: Array | None = None  # (n_columns,). A missing value is replaced by its column's origin.

    @classmethod
    def of_normals(
        cls, columns: Array, means: Array, covariances: Array, tolerance: float, whiteners: list[Whitener] | None = None
    ) -> Self:
        """Return the term of those normal densities. Pass the covariances' `whiteners` if they are already known."""
        whiteners = whiteners or whiten_each(covariances, tolerance)
        return cls.of_whiteners(columns, means, covariances, tolerance, whiteners)

    @classmethod
    def of_low_rank(cls, columns: Array, means: Array, covariance: LowRank, tolerance: float) -> Self:
        """Return the term of normal densities that share one low-rank covariance.

        If the covariance has a diagonal part, the result is only the correction to add to a `Normal` term of that
        diagonal.
        """
        if not covariance.diagonal.any():
            return cls.of_whiteners(columns, means, covariance, tolerance, [covariance.whiten(tolerance)])
        return cls.of_whiteners(columns, means, covariance, tolerance, [covariance.correction()]).apply_weights(-1.0)

    @classmethod
    def of_whiteners(
        cls, columns: Array, means: Array, covariances: Array | LowRank, tolerance: float, whiteners: list[Whitener]
    ) -> Self:
        """Return the term with those whiteners, each rotated into a triangular factor, which is cheaper to apply."""
        factors = np.zeros((len(whiteners), max(matrix.shape[1] for matrix, _ in whiteners), len(columns)))
        for factor, (matrix, _) in zip(factors, whiteners, strict=True):
            factor[: matrix.shape[1]] = matrix.T
        constants = np.zeros(len(means)) + [log_scale for _, log_scale in whiteners]
        return cls(
            columns=columns,
            means=means,
            factors=np.asarray(np.linalg.qr(factors, mode="r")),
            constants=constants,
            covariances=covariances,
            tolerance=tolerance,
        )

    def compile(self, context: Context) -> compiled.Term:
        weight = self.folded_weight
        means = np.where(context.class_weights[:, None] > 0, self.means, 0)
        origins = np.full(len(self.columns), np.nan) if self.origins is None else np.ascontiguousarray(self.origins)
        factors = np.ascontiguousarray(self.factors * np.sqrt(np.abs(weight) / 2))
        parameters = QuadraticParameters(
            means=np.ascontiguousarray(means),
            factors=factors,
            constants=self.constants * weight,
            origins=origins,
            negative=bool(weight < 0),
        )
        return compiled.QuadraticTerm(self, context, parameters)

    def select(self, positions: list[int]) -> Self:
        columns, means = self.columns[positions], self.means[:, positions]
        if isinstance(self.covariances, LowRank):
            narrow = self.of_low_rank(columns, means, self.covariances.select(positions), self.tolerance)
        else:
            narrow = self.of_normals(columns, means, self.covariances[:, positions][:, :, positions], self.tolerance)
        return replace(narrow, transform=self.transform)
