"""Discriminant analysis: normal densities with full covariances, as one quadratic term."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.reader import Reader
from .._data.tables import Table, column_name
from .._runtime.dispatch import kernels
from .._statistics.moments import VARIANCE
from .._statistics.scatter import Scatter, check_dense_size, spreads_of, standardised, towards_identity
from .._storage.state import State
from .._terms.base import Term
from .._terms.live import Live
from .._terms.quadratic import Quadratic
from .._terms.whitening import LOG_TWO_PI, whiten
from .gaussian import warn_of_small_weights
from .scoring import JOINT, predict, run_scorer
from .snapshot import Settings, Snapshot, lazy

BLUR = 2.0**32  # a score this many times the winner's lead keeps only 6 digits of that lead


class DiscriminantSnapshot(Snapshot[Scatter]):
    statistics_type: ClassVar[type[Scatter]] = Scatter
    naive = False

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> Scatter:
        return Scatter.from_batch(batch, settings["shrinkage"] == "auto", n_jobs)

    def check(self) -> Self:
        if self.settings["ddof"]:
            warn_of_small_weights(self.statistics.weight, self.statistics.moments.values[:, VARIANCE].any(axis=1))
        return super().check()

    def check_can_learn(self) -> None:
        if self.settings["shrinkage"] == "auto":
            raise ValueError(
                "shrinkage='auto' needs all the rows at once, so it cannot stream or merge. Give a number."
            )

    def shrunk(self, k: int) -> Array:
        """Class k's covariance, with ddof 0."""
        covariance, shrinkage = self.statistics.covariances[k], self.settings["shrinkage"]
        if self.statistics.intensities is None:
            return towards_identity(covariance, shrinkage) if shrinkage else covariance
        spreads = spreads_of(covariance)
        return towards_identity(standardised(covariance), self.statistics.intensities[k]) * spreads * spreads[:, None]

    def plain_scores(self, table: Table, n_jobs: int | None) -> Array:
        """Rows x classes, as scikit-learn defines `decision_function`."""
        raise NotImplementedError

    def decision_scores(self, table: Table, n_jobs: int | None) -> Array:
        """The differences between classes are those that prediction finds, and the best score is the plain one.

        Where that is so large that it would round the winner's lead away, the best score is 0 instead.
        """
        scores = run_scorer(self, self.scorer, table, JOINT, n_jobs)
        if scores.shape[1] == 2:
            return scores[:, 1] - scores[:, 0]
        scores -= scores.max(axis=1, keepdims=True)
        losing = scores < 0
        leads = -scores.max(axis=1, keepdims=True, where=losing, initial=-np.inf)
        best = self.plain_scores(table, n_jobs).max(axis=1, keepdims=True)
        best[~(np.abs(best) / BLUR < np.maximum(leads, 1))] = 0
        scores += best
        return np.minimum(scores, np.nextafter(best, -np.inf), out=scores, where=losing)

    @property
    def can_be_live(self) -> bool:
        return True

    def live(self, shares: Array | None, ridge: float) -> list[Term]:
        scatter, settings = self.statistics, self.settings
        parameters = shares, settings["shrinkage"] or 0.0, ridge, settings["tol"]
        arguments = scatter.moments, settings["ddof"], scatter.covariances, *parameters
        return [Live(columns=self.all_columns, form=kernels.LiveScatter, arguments=arguments)]

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        state.require(state.has("intensities") == (settings["shrinkage"] == "auto"), "no valid 'intensities'")
        return super().restore(state, settings)


class QuadraticSnapshot(DiscriminantSnapshot):
    reader = Reader("QuadraticDiscriminantAnalysis")

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_dense_size(n_classes, n_features)

    @lazy
    def covariances(self) -> list[Array]:
        ddof, reg = self.settings["ddof"], self.settings["reg_param"]
        scales = [weight / (weight - ddof) if weight > ddof else 0 for weight in self.statistics.weight]
        ridge = reg * np.eye(self.schema.n_features)
        return [(1 - reg) * scale * self.shrunk(k) + ridge for k, scale in enumerate(scales)]

    def build_terms(self) -> list[Term]:
        means, tolerance = self.statistics.means, self.settings["tol"]
        whiteners = [whiten(covariance, tolerance) for covariance in self.covariances]
        for k in np.flatnonzero(self.alive).tolist():
            width, rank = whiteners[k].matrix.shape
            if rank < width:
                constant = np.flatnonzero(np.diag(self.covariances[k]) == 0)
                cause = f"its rank is {rank} of {width}, from collinear features or too few rows"
                if len(constant):
                    cause = f"{column_name(self.schema.columns, constant[0])} is constant in it"
                raise np.linalg.LinAlgError(
                    f"The covariance matrix of {self.describe(k)} is singular (not full rank): {cause}. "
                    "Raise reg_param or shrinkage, or drop the redundant features."
                )
        return [Quadratic.of_normals(self.all_columns, means, np.array(self.covariances), tolerance, whiteners)]

    def plain_scores(self, table: Table, n_jobs: int | None) -> Array:
        return predict(self, table, JOINT, n_jobs) + self.schema.n_features * LOG_TWO_PI / 2

    def live_terms(self) -> list[Term]:
        return self.live(None, self.settings["reg_param"])

    @lazy
    def principal_axes(self) -> tuple[list[Array], list[Array]]:
        """Each class's variances along its axes, largest first, and those axes as columns."""
        values, vectors = np.linalg.eigh(np.array(self.covariances))
        return list(values[:, ::-1]), list(vectors[:, :, ::-1])

    @property
    def n_parameters(self) -> int:
        d = self.schema.n_features
        return len(self.schema.classes) * (d + d * (d + 1) // 2) + self.n_free_priors
