"""Discriminant analysis: one quadratic term, whose posterior is linear if the classes share a covariance."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_size
from .._data.reader import Reader
from .._data.tables import Table, column_name
from .._runtime.dispatch import kernels
from .._runtime.reporting import warn
from .._statistics.scatter import Scatter, spreads_of, standardised, towards_identity
from .._storage.state import State
from .._terms.base import Term
from .._terms.linear import Linear
from .._terms.live import Live
from .._terms.quadratic import Quadratic, Whitener, whiten
from .gaussian import warn_of_small_weights
from .scoring import refuse_row
from .snapshot import Settings, Snapshot, lazy

FAR_CLASS = 2048  # deviations from the centre. Beyond it, the linear form's rounding errors are near 1e-9
CACHED_CELLS = 2**16  # of X at a time, so that its products with every class stay in cache
LEAST_ROWS = 256  # at a time, however wide, for the sake of BLAS


class DiscriminantSnapshot(Snapshot[Scatter]):
    statistics_type = Scatter
    naive = False

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_size(n_classes * n_features**2, "classes x features x features")

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> Scatter:
        return Scatter.from_batch(*batch, settings["shrinkage"] == "auto", n_jobs)

    def check(self) -> Self:
        if self.settings["ddof"]:
            warn_of_small_weights(self.statistics.weight, self.statistics.covariances.any(axis=(1, 2)))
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

    def normals(self, covariances: Array, whiteners: list[Whitener]) -> Quadratic:
        means, tolerance = self.statistics.means, self.settings["tol"]
        return Quadratic.of_normals(self.all_columns, means, covariances, tolerance, whiteners)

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

    @lazy
    def covariances(self) -> list[Array]:
        ddof, reg = self.settings["ddof"], self.settings["reg_param"]
        scales = [weight / (weight - ddof) if weight > ddof else 0 for weight in self.statistics.weight]
        ridge = reg * np.eye(self.schema.n_features)
        return [(1 - reg) * scale * self.shrunk(k) + ridge for k, scale in enumerate(scales)]

    def build_terms(self) -> list[Term]:
        whiteners = [whiten(covariance, self.settings["tol"]) for covariance in self.covariances]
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
        return [self.normals(np.array(self.covariances), whiteners)]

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


class LinearSnapshot(DiscriminantSnapshot):
    reader = Reader("LinearDiscriminantAnalysis")

    def pooled(self, by_priors: bool) -> Array:
        """The mean of the classes' covariances, weighted by their rows or by the `priors` parameter."""
        _ = self.log_priors  # a model without rows says so first
        weight, stated = self.statistics.weight, self.settings["priors"]
        shares = np.array(stated) * (weight > 0) if by_priors and stated else self.learned_priors()
        freedom = np.maximum(weight - self.settings["ddof"], 0).sum()
        total = np.zeros(self.statistics.covariances.shape[1:])
        for k in np.flatnonzero(shares).tolist():
            total += shares[k] * self.shrunk(k)
        return total * (weight.sum() / freedom / (shares.sum() or 1) if freedom else 0)

    @lazy
    def covariance(self) -> Array:
        # scikit-learn weights by the priors in just those solvers that can shrink.
        return self.pooled(by_priors=self.settings["shrinkage"] is not None)

    @lazy
    def whitener(self) -> Whitener:
        if not self.covariance.any() and np.ptp(self.statistics.means[self.alive > 0], axis=0).any():
            raise ValueError("No class has two different rows, so there is no covariance to estimate.")
        return whiten(self.covariance, self.settings["tol"])

    def build_terms(self) -> list[Term]:
        return [self.normals(self.covariance[None], [self.whitener])]

    def live_terms(self) -> list[Term]:
        stated = self.settings["priors"] if self.settings["shrinkage"] is not None else None
        return self.live(np.array(stated or [-1.0] * len(self.schema.classes)), 0.0)

    @lazy
    def posterior_terms(self) -> list[Term]:
        """With a class very far from the rest, the linear form would round away the differences among those."""
        if np.hypot.reduce(self.positions, axis=1, initial=0).max() >= FAR_CLASS:
            return self.terms
        return [self.linear_form]

    @lazy
    def centre(self) -> Array:
        priors, means = np.exp(self.log_priors), self.statistics.means
        anchor = means[np.argmax(priors)]  # keeps a constant column exact
        return anchor + priors / priors.sum() @ np.where(priors[:, None] > 0, means - anchor, 0)

    @lazy
    def positions(self) -> Array:
        """The class means about the centre, whitened."""
        offsets = np.where(self.alive[:, None] > 0, self.statistics.means - self.centre, 0)
        return offsets @ self.whitener.matrix

    @lazy
    def linear_form(self) -> Linear:
        with np.errstate(over="ignore"):
            slopes, constants = self.positions @ self.whitener.matrix.T, -(self.positions**2).sum(axis=1) / 2
        return Linear(columns=self.all_columns, slopes=slopes, origins=self.centre, constants=constants)

    def check_ready(self) -> None:
        super().check_ready()
        self.check_components()
        ignored = (np.diag(self.covariance) == 0) & (np.ptp(self.statistics.means[self.alive > 0], axis=0) > 0)
        if ignored.any():
            name = column_name(self.schema.columns, int(np.argmax(ignored)))
            warn(
                f"{name} differs between classes but is constant within each, so it is ignored. shrinkage would use it."
            )

    def check_components(self) -> int:
        n_features, n_classes = self.schema.n_features, len(self.schema.classes)
        if (self.settings["n_components"] or 0) > (most := min(n_features, n_classes - 1)):
            raise ValueError(
                "n_components cannot be larger than min(n_features, n_classes - 1); "
                f"the model has {n_features} feature(s) and {n_classes} class(es)."
            )
        return self.settings["n_components"] or most

    @lazy
    def discriminants(self) -> tuple[Array, Array]:
        """The directions that separate the classes, best first, as columns; and each one's share of the separation."""
        between = np.exp(self.log_priors / 2)[:, None] * self.positions
        _, lengths, axes = np.linalg.svd(between, full_matrices=False)
        longest = lengths.max(initial=0)
        directions = self.whitener.matrix @ axes[lengths > self.settings["tol"] * longest].T
        # LAPACK's signs are arbitrary. These make a model's transform the same however it was batched.
        lead = np.take_along_axis(directions, np.abs(directions).argmax(axis=0)[None], 0)
        shares = (lengths / (longest or 1)) ** 2
        return directions * np.sign(lead), (shares / (shares.sum() or 1))[: self.check_components()]

    @lazy
    def decision_form(self) -> tuple[Array, Array]:
        """The scores are (x - centre) @ weights + offsets; for two classes, the second's less the first's."""
        weights, offsets = self.linear_form.slopes.T, self.log_priors + self.linear_form.constants
        return (np.diff(weights), np.diff(offsets)) if len(offsets) == 2 else (weights, offsets)

    def project(self, table: Table, matrix: Array) -> Array:
        """(X - centre) @ matrix"""
        out = np.empty((table.n_rows, matrix.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            for start, block in table.blocks(max(CACHED_CELLS, LEAST_ROWS * table.n_cols)):
                part = out[start : start + len(block)] = (block - self.centre) @ matrix
                sound = np.isfinite(part).all(axis=1) & np.isfinite(block).all(axis=1)
                if not sound.all():
                    refuse_row(self, table, start + int(np.argmin(sound)))
        return out

    @property
    def n_parameters(self) -> int:
        d = self.schema.n_features
        return len(self.schema.classes) * d + d * (d + 1) // 2 + self.n_free_priors
