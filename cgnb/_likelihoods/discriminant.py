"""The snapshots of quadratic and linear discriminant analysis."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.checks import Array, Weights, check_size
from .._data.labels import Labels
from .._data.tables import Table, column_name
from .._runtime.dispatch import kernels
from .._runtime.reporting import warn
from .._statistics.counts import Reading
from .._statistics.scatter import Scatter, spreads_of, standardised, towards_identity
from .._storage.state import State
from .gaussian import warn_of_small_weights
from .snapshot import Settings, Snapshot, lazy

LOG_TWO_PI = np.log(2 * np.pi)
FAR_SCORE = 2.0**22  # scores beyond this have rounding errors near 1e-9
CACHED_CELLS = 2**16  # of X at a time, so that its products with every class stay in cache
LEAST_ROWS = 256  # at a time, however wide, for the sake of BLAS


class Whitener(NamedTuple):
    """(x - mean) @ matrix has unit covariance. Directions with no variance are left out."""

    matrix: Array  # features x rank
    log_scale: float  # of the density at the mean


def whiten(covariance: Array, tol: float) -> Whitener:
    """By way of the correlation matrix, so that the rank does not depend on the features' units."""
    values, vectors = np.linalg.eigh(standardised(covariance))
    kept = values >= max(tol * tol, 4 * len(values) * sys.float_info.epsilon)
    spreads, varies = spreads_of(covariance), np.diag(covariance) > 0
    matrix = vectors[:, kept] / np.sqrt(values[kept]) * (varies / spreads)[:, None]
    return Whitener(matrix, -(np.log(values[kept]) + LOG_TWO_PI).sum() / 2 - np.log(spreads).sum())


class Normals(NamedTuple):
    """A normal distribution and a log prior for each class."""

    means: Array
    whiteners: list[Whitener]
    log_priors: Array

    def offset(self, k: Any) -> Any:
        return self.log_priors[k] + self.whiteners[k].log_scale

    def scores(self, block: Array, joint: bool) -> Array:
        """Rows x classes. Unless `joint`, a row's scores may all be shifted alike."""
        scores, centred = np.full((len(self.means), len(block)), -np.inf), np.empty(block.shape)
        possible = np.flatnonzero(self.log_priors > -np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            for k in possible:
                z = np.subtract(block, self.means[k], out=centred) @ self.whiteners[k].matrix
                scores[k] = self.offset(k) - np.einsum("ij,ij->i", z, z) / 2
            far = np.flatnonzero(~(scores.max(axis=0) > -FAR_SCORE))
            if len(far) and not joint:
                scores[:, far] = self.leads(block[far], possible)
        if len(far) or not self.whiteners[possible[0]].matrix.size:
            scores[:, ~np.isfinite(block).all(axis=1)] = np.nan
        return scores.T

    def leads(self, block: Array, possible: Array) -> Array:
        """Scores less the winner's, each as a difference times a sum, so that what two classes share cancels."""

        def lead(k: int, rivals: Array) -> Array:
            out, (a, mean) = np.empty(len(block)), (self.whiteners[k].matrix, self.means[k])
            for r in np.unique(rivals):
                x, b, rival_mean = block[rivals == r], self.whiteners[r].matrix, self.means[r]
                difference = (x - rival_mean) @ (a - b) + (rival_mean - mean) @ a
                total = (x - mean) @ a + (x - rival_mean) @ b
                out[rivals == r] = self.offset(k) - self.offset(r) - np.einsum("ij,ij->i", difference, total) / 2
            return out

        winners, leads = np.full(len(block), possible[0]), np.full((len(self.means), len(block)), -np.inf)
        for k in possible[1:]:
            winners[lead(k, winners) > 0] = k
        for k in possible:
            leads[k] = lead(k, winners)
        return leads


class DiscriminantSnapshot(Snapshot[Scatter]):
    statistics_type = Scatter

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_size(n_classes * n_features**2, "classes x features x features")

    @classmethod
    def from_batch(
        cls, settings: Settings, table: Table, labels: Labels, weights: Weights, n_jobs: int | None, old: Self | None
    ) -> Scatter:
        return Scatter.from_batch(table, labels, weights, settings["shrinkage"] == "auto", n_jobs)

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

    def normals_of(self, columns: list[int] | slice) -> Normals:
        raise NotImplementedError

    @lazy
    def normals(self) -> Normals:
        return self.normals_of(slice(None))

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        return kernels.Given(len(self.normals.means), joint)

    def scorer_input(self, table: Table, joint: bool, n_jobs: int | None) -> Iterator[tuple[int, kernels.Rows]]:
        for start, block in table.blocks(max(CACHED_CELLS, LEAST_ROWS * table.n_cols)):
            yield start, kernels.Dense(self.normals.scores(block, joint))

    def marginal_scores(self, block: Array, columns: list[int]) -> Array:
        return self.normals_of(columns).scores(block, False)

    @classmethod
    def restore(cls, state: State, settings: Settings) -> Self:
        state.require(state.has("intensities") == (settings["shrinkage"] == "auto"), "no valid 'intensities'")
        return super().restore(state, settings)


class QuadraticSnapshot(DiscriminantSnapshot):
    owner = "QuadraticDiscriminantAnalysis"

    @lazy
    def covariances(self) -> list[Array]:
        ddof, reg = self.settings["ddof"], self.settings["reg_param"]
        scales = [weight / (weight - ddof) if weight > ddof else 0 for weight in self.statistics.weight]
        ridge = reg * np.eye(self.schema.n_features)
        return [(1 - reg) * scale * self.shrunk(k) + ridge for k, scale in enumerate(scales)]

    def normals_of(self, columns: list[int] | slice) -> Normals:
        log_priors = self.log_priors
        whiteners = [whiten(covariance[columns][:, columns], self.settings["tol"]) for covariance in self.covariances]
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
        return Normals(self.statistics.means[:, columns], whiteners, log_priors)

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
    owner = "LinearDiscriminantAnalysis"

    def pooled(self, by_priors: bool) -> Array:
        """The mean of the classes' covariances, weighted by their rows or by the `priors` parameter."""
        self.check_possible()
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

    def normals_of(self, columns: list[int] | slice) -> Normals:
        means = self.statistics.means
        if not self.covariance.any() and np.ptp(means[self.alive > 0], axis=0).any():
            raise ValueError("No class has two different rows, so there is no covariance to estimate.")
        whitener = whiten(self.covariance[columns][:, columns], self.settings["tol"])
        return Normals(means[:, columns], [whitener] * len(means), self.log_priors)

    @lazy
    def centre(self) -> Array:
        priors, means = np.exp(self.log_priors), self.statistics.means
        anchor = means[np.argmax(priors)]  # keeps a constant column exact
        return anchor + priors / priors.sum() @ np.where(priors[:, None] > 0, means - anchor, 0)

    @lazy
    def positions(self) -> Array:
        """The class means about the centre, whitened."""
        offsets = np.where(self.alive[:, None] > 0, self.statistics.means - self.centre, 0)
        return offsets @ self.normals.whiteners[0].matrix

    @lazy
    def linear_form(self) -> tuple[Array, Array]:
        """The scores are (x - centre) @ weights + offsets."""
        with np.errstate(over="ignore"):
            weights = self.normals.whiteners[0].matrix @ self.positions.T
            return weights, self.log_priors - (self.positions**2).sum(axis=1) / 2

    def is_linear(self, joint: bool) -> bool:
        """With a class very far from the rest, the linear form would round away the differences among those."""
        return not joint and bool(np.hypot.reduce(self.positions, axis=1, initial=0).max() < FAR_SCORE**0.5)

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        if self.is_linear(joint):
            return kernels.Linear(*self.linear_form, self.centre, tuple(Reading()), False, False)
        return super().build_scorer(joint, sparse)

    def scorer_input(self, table: Table, joint: bool, n_jobs: int | None) -> Iterator[tuple[int, kernels.Rows]]:
        return iter(table.parts()) if self.is_linear(joint) else super().scorer_input(table, joint, n_jobs)

    def check_ready(self) -> None:
        super().check_ready()
        self.check_components()
        ignored = (np.diag(self.covariance) == 0) & (np.ptp(self.statistics.means[self.alive > 0], axis=0) > 0)
        for j in np.flatnonzero(ignored)[:1]:
            name = column_name(self.schema.columns, j)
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
        directions = self.normals.whiteners[0].matrix @ axes[lengths > self.settings["tol"] * longest].T
        # LAPACK's signs are arbitrary. These make a model's transform the same however it was batched.
        lead = np.take_along_axis(directions, np.abs(directions).argmax(axis=0)[None], 0)
        shares = (lengths / (longest or 1)) ** 2
        return directions * np.sign(lead), (shares / (shares.sum() or 1))[: self.check_components()]

    @lazy
    def decision_form(self) -> tuple[Array, Array]:
        """`linear_form`, or for two classes the second's less the first's."""
        weights, offsets = self.linear_form
        return (np.diff(weights), np.diff(offsets)) if len(offsets) == 2 else (weights, offsets)

    def project(self, table: Table, matrix: Array) -> Array:
        """(X - centre) @ matrix"""
        out = np.empty((table.n_rows, matrix.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            for start, block in table.blocks(max(CACHED_CELLS, LEAST_ROWS * table.n_cols)):
                part = out[start : start + len(block)] = (block - self.centre) @ matrix
                for i in np.flatnonzero(~(np.isfinite(part).all(axis=1) & np.isfinite(block).all(axis=1)))[:1]:
                    self.refuse_row(table, start + i)
        return out

    @property
    def n_parameters(self) -> int:
        d = self.schema.n_features
        return len(self.schema.classes) * d + d * (d + 1) // 2 + self.n_free_priors
