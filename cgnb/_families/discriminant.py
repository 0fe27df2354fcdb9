"""Discriminant analysis, in which each class is a normal with a full covariance matrix.

This file has what the linear and quadratic kinds share, and the quadratic kind itself.
"""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import AUTO, Array, Settings
from .._data.tables import column_name
from .._runtime.dispatch import compiled
from .._statistics.moments import VARIANCE
from .._statistics.scatter import Scatter, check_dense_size, shrink_to_identity, spreads_of, to_correlations
from .._terms.base import Live, Term
from .._terms.quadratic import Quadratic
from .._terms.whitening import whiten_each
from .base import Family, lazy

ADAPTIVE = "adaptive"  # This is the default `shrinkage`, which is chosen from the covariance alone.
USUAL_TOLERANCE = 1e-4  # This is scikit-learn's default `tol`.


class LiveScatterParameters(NamedTuple):
    """The covariances and settings that `compiled.LiveScatter` needs beside the moments."""

    covariances: Array  # One matrix for each class, or one that is already pooled. They are changed in place.
    pool_weights: Array | None  # Each class's share in the pool, negative for its own weight, or None for no pooling.
    ddof: int
    shrinkage: float
    ridge: float
    tolerance: float
    guarded: bool


class Discriminant(Family[Scatter]):
    """The base of linear and quadratic discriminant analysis, which reads their shared settings."""

    statistics_type: ClassVar[type[Scatter]] = Scatter
    naive = False

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Scatter | None) -> Scatter:
        return Scatter.from_batch(batch, settings["shrinkage"] == "auto", n_jobs)

    def check(self) -> None:
        """Raise a ValueError if shrinkage="auto" has met a merge."""
        if (self.statistics.intensities is not None) != (self.settings["shrinkage"] == "auto"):
            raise ValueError("shrinkage='auto' needs all the rows at once, so it cannot stream or merge.")

    def check_can_learn(self) -> None:
        if self.settings["shrinkage"] == "auto":
            raise ValueError(
                "shrinkage='auto' needs all the rows at once, so it cannot stream or merge. Give a number."
            )

    @property
    def guarded(self) -> bool:
        """Return whether the default guards apply. A stated shrinkage or tolerance turns them off."""
        return self.settings["shrinkage"] == ADAPTIVE and self.settings["tol"] == AUTO

    @property
    def shrinkage(self) -> Any:
        """Return the stated shrinkage: None, a share from 0 to 1, or "auto"."""
        return None if self.settings["shrinkage"] == ADAPTIVE else self.settings["shrinkage"]

    @property
    def tolerance(self) -> float:
        return USUAL_TOLERANCE if self.settings["tol"] == AUTO else self.settings["tol"]

    @property
    def divisors(self) -> Array:
        """Return each class's weight less `ddof` rows, but not below 0.

        Rows that differ are at least two however little they weigh, so their divisor is at least half their weight.
        """
        weight, varies = self.statistics.weight, self.statistics.moments.values[:, VARIANCE].any(axis=1)
        return np.maximum(weight - self.settings["ddof"] * self.row_weight, varies * weight / 2)

    def shrunk(self, k: int) -> Array:
        """Return class k's covariance with ddof 0, after any stated or Ledoit-Wolf shrinkage."""
        covariance, shrinkage = self.statistics.covariances[k], self.shrinkage
        if self.statistics.intensities is None:
            return shrink_to_identity(covariance, shrinkage) if shrinkage else covariance
        spreads = spreads_of(covariance)
        return (
            shrink_to_identity(to_correlations(covariance), self.statistics.intensities[k]) * spreads * spreads[:, None]
        )

    @property
    def can_be_live(self) -> bool:
        return True

    def live(self, shares: Array | None, ridge: float) -> list[Term]:
        """Return the live term. `shares` weight the classes in a pooled covariance, or are None for no pooling."""
        parameters = LiveScatterParameters(
            covariances=self.statistics.covariances,
            pool_weights=shares,
            ddof=self.settings["ddof"],
            shrinkage=self.shrinkage or 0.0,
            ridge=ridge,
            tolerance=self.tolerance,
            guarded=self.guarded,
        )
        moments = self.statistics.moments
        return [Live(columns=self.columns, form=compiled.LiveScatter, statistics=moments, parameters=parameters)]


class QuadraticDiscriminant(Discriminant):
    """The family in which each class has its own covariance."""

    name = "quadratic"

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_dense_size(n_classes, n_features)

    @lazy
    def covariances(self) -> list[Array]:
        """Return each class's covariance after `ddof`, `shrinkage` and `reg_param`."""
        divisors, reg = self.divisors, self.settings["reg_param"]
        scales = np.divide(self.statistics.weight, divisors, out=np.zeros(len(divisors)), where=divisors > 0)
        ridge = reg * np.eye(len(self.columns))
        return [(1 - reg) * scale * self.shrunk(k) + ridge for k, scale in enumerate(scales)]

    def build_terms(self) -> list[Term]:
        """Return one quadratic term, or raise a LinAlgError that names a class whose covariance is singular."""
        means, tolerance = self.statistics.means, self.tolerance
        covariances = np.array(self.covariances)
        whiteners = whiten_each(covariances, tolerance)
        for k in np.flatnonzero(self.class_weights).tolist():
            width, rank = whiteners[k].matrix.shape
            if rank < width:
                constant = np.flatnonzero(np.diag(self.covariances[k]) == 0)
                cause = f"its rank is {rank} of {width}, from collinear features or too few rows"
                if len(constant):
                    cause = f"{column_name(self.background.names, constant[0])} is constant in it"
                raise np.linalg.LinAlgError(
                    f"The covariance matrix of {self.background.describe(k)} is singular (not full rank): {cause}. "
                    "Raise reg_param or shrinkage, or drop the redundant features."
                )
        return [Quadratic.of_normals(self.columns, means, covariances, tolerance, whiteners)]

    def live_terms(self) -> list[Term]:
        return self.live(None, self.settings["reg_param"])

    @lazy
    def principal_axes(self) -> tuple[list[Array], list[Array]]:
        """Return each class's variances along its principal axes, largest first, and those axes as columns."""
        values, vectors = np.linalg.eigh(np.array(self.covariances))
        return list(values[:, ::-1]), list(vectors[:, :, ::-1])

    @property
    def n_parameters(self) -> int:
        d = len(self.columns)
        return len(self.class_weights) * (d + d * (d + 1) // 2)
