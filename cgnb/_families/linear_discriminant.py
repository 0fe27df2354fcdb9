"""Linear discriminant analysis: the classes share one covariance, so the posterior is a linear term."""

from __future__ import annotations

import sys

import numpy as np

from .._data.batch import Batch
from .._data.checks import MAX_MODEL_CELLS, Array, Settings
from .._runtime.dispatch import compiled
from .._statistics.low_rank import LowRankScatter
from .._statistics.moments import VARIANCE
from .._statistics.scatter import PooledScatter, Scatter, spreads_of, to_correlations
from .._terms.base import Term
from .._terms.linear import Linear
from .._terms.normal import Normal
from .._terms.quadratic import Quadratic
from .._terms.whitening import LOG_TWO_PI, LowRank, Whitener, least_eigenvalue, whiten
from .base import lazy
from .discriminant import ADAPTIVE, Discriminant
from .priors import in_order

# For a class this many standard deviations from the centre, the linear form's rounding errors are near 1e-9.
FAR_CLASS = 2048
# A column with no variance within the classes gets this share of the squared range of the class means as its variance.
# It is GaussianNB's usual smoothing.
CONSTANT_SHARE = 1e-9
# A direction separates the classes if the variance of their means along it, over the variance within them, is above
# SEPARATION plus CHANCE times what chance gives on average.
SEPARATION = 0.001  # Means that are closer, about 0.03 standard deviations, hardly change a prediction.
CHANCE = 20  # Chance exceeds this about once in 100,000 times.


def needs_class_covariances(settings: Settings) -> bool:
    """Return whether the settings use more than the covariance that the classes pool by their rows.

    Ledoit and Wolf shrink each class by itself. Stated priors weight the classes' covariances in a model with a stated
    shrinkage and in `covariance_`, as they do in scikit-learn.
    """
    is_shrunk = settings["shrinkage"] not in (None, ADAPTIVE)
    is_shown = settings["store_covariance"] or settings["solver"] != "svd"
    return settings["shrinkage"] == "auto" or (bool(settings["priors"]) and (is_shrunk or is_shown))


class LinearDiscriminant(Discriminant):
    """The family in which all classes share one covariance, which is a matrix or, for wide data, a `LowRank`."""

    name = "linear"
    statistics_type = LowRankScatter  # Its `restore` reads any of the three forms of scatter.

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Scatter | None) -> Scatter:
        ledoit_wolf, by_class = settings["shrinkage"] == "auto", needs_class_covariances(settings)
        if LowRankScatter.suits(batch.table.n_rows, batch.table.n_cols):
            return LowRankScatter.from_batch(batch, ledoit_wolf, n_jobs, by_class)
        return (Scatter if by_class else PooledScatter).from_batch(batch, ledoit_wolf, n_jobs)

    def check(self) -> None:
        super().check()
        self.check_form()

    def check_form(self) -> None:
        """Raise if the parameters were changed to need covariances that the model has not kept."""
        if isinstance(self.statistics, PooledScatter) and needs_class_covariances(self.settings):
            raise ValueError(
                "Stated priors with a shrinkage, store_covariance or a solver other than 'svd' need each class's "
                "covariance, but this model was trained without them and kept only the pooled one. Refit it, or "
                "assign class_prior_ instead."
            )

    # These methods estimate the shared covariance.

    def pool(self, by_priors: bool) -> Array | LowRank:
        """Return the mean of the classes' covariances, weighted by their rows or by the `priors` parameter."""
        self.background.priors.check_possible()
        weight, stated = self.statistics.weight, in_order(self.settings["priors"], self.background.classes)
        shares = np.array(stated) * (weight > 0) if by_priors and stated else self.background.priors.shares
        freedom = self.divisors.sum()
        scale = weight.sum() / freedom / (shares.sum() or 1) if freedom else 0
        if isinstance(self.statistics, LowRankScatter):
            return self.pool_factors(self.statistics.factors, shares * scale)
        if isinstance(self.statistics, PooledScatter):
            self.check_form()
            return self.shrunk(0) * (scale * shares.sum())
        total = np.zeros(self.statistics.covariances.shape[1:])
        for k in np.flatnonzero(shares).tolist():
            total += shares[k] * self.shrunk(k)
        return total * scale

    def pool_factors(self, factors: list[Array], shares: Array) -> LowRank:
        """Return the classes' covariances, each shrunk as in `shrunk`, summed with those shares, as a factor."""
        variances, intensities = self.statistics.moments.values[:, VARIANCE], self.statistics.intensities
        if intensities is None:
            intensities = np.full(len(shares), self.shrinkage or 0)
            targets = np.broadcast_to(variances.mean(axis=1, keepdims=True), variances.shape)
        else:
            targets = (variances > 0).mean(axis=1, keepdims=True) * np.where(variances > 0, variances, 1)
        scales = np.sqrt(shares * (1 - intensities))
        factor = np.concatenate([scale * factor for scale, factor in zip(scales, factors, strict=True)])
        diagonal = shares * intensities @ targets
        unshrunk = LowRank(np.zeros(len(self.columns)), factor)
        # A diagonal that is too small to lift any direction above `tol` is dropped.
        least = least_eigenvalue(self.tolerance, len(self.columns)) * unshrunk.variances
        slight = least.any() and (diagonal < least)[least > 0].all()
        return unshrunk if slight or not diagonal.all() else LowRank(diagonal, factor)

    @lazy
    def covariance(self) -> Array | LowRank:
        """Return the covariance that prediction uses, after the guards."""
        # scikit-learn weights by the priors in just those solvers that can shrink.
        pooled, present = self.pool(by_priors=self.shrinkage is not None), self.class_weights > 0
        if self.guarded and self.n_rows > present.sum() + compiled.TOLERANCE:
            return guard_covariance(pooled, self.statistics.means[present], self.n_rows)
        return pooled

    @property
    def n_rows(self) -> float:
        """Return the number of training rows, counting at least one for each class that has weight."""
        return float(np.maximum(self.class_weights / self.row_weight, self.class_weights > 0).sum())

    @property
    def stored_covariance(self) -> Array | None:
        """Return the matrix for `covariance_`, or None if it was not asked for or would be too large."""
        if not self.settings["store_covariance"] and self.settings["solver"] == "svd":
            return None
        pooled = self.pool(by_priors=True) if self.settings["priors"] else self.covariance
        if isinstance(pooled, LowRank):
            return pooled.dense() if len(self.columns) ** 2 <= MAX_MODEL_CELLS else None
        return pooled

    @lazy
    def whitener(self) -> Whitener:
        """Return the map under which the covariance is the identity.

        For a low-rank covariance plus a diagonal, it has only the directions that the posterior needs.
        """
        covariance, tolerance = self.covariance, self.tolerance
        variances = covariance.variances if isinstance(covariance, LowRank) else np.diag(covariance)
        if not variances.any() and np.ptp(self.statistics.means[self.class_weights > 0], axis=0).any():
            raise ValueError("No class has two different rows, so there is no covariance to estimate.")
        if not isinstance(covariance, LowRank):
            whitener, present = whiten(covariance, tolerance), self.class_weights > 0
            if not self.guarded:
                return whitener
            means, shares = self.statistics.means[present], self.background.priors.shares[present]
            return add_separating_directions(whitener, covariance, means, shares, self.n_rows)
        if covariance.diagonal.any():
            return Whitener(covariance.whiten_span(self.offsets), 0)
        return covariance.whiten(tolerance)

    # These methods build the terms.

    def build_terms(self) -> list[Term]:
        """Return the terms of the whole density. A low rank plus a diagonal takes two, by Woodbury's identity."""
        covariance, columns, means = self.covariance, self.columns, self.statistics.means
        if not isinstance(covariance, LowRank) or not covariance.diagonal.any():
            return [self.distances]
        diagonal = Normal(columns=columns, means=means, variances=np.broadcast_to(covariance.diagonal, means.shape))
        return [diagonal, Quadratic.of_low_rank(columns, means, covariance, self.tolerance)]

    @property
    def can_be_live(self) -> bool:
        return not isinstance(self.statistics, LowRankScatter)

    def live_terms(self) -> list[Term]:
        stated = in_order(self.settings["priors"], self.background.classes)
        stated = stated if self.shrinkage is not None else None
        return self.live(np.array(stated or [-1.0] * len(self.class_weights)), 0.0)

    @lazy
    def distances(self) -> Quadratic:
        """Return the term that scores a row by its whitened distance to each class mean."""
        covariances = self.covariance if isinstance(self.covariance, LowRank) else self.covariance[None]
        means, tolerance = self.statistics.means, self.tolerance
        return Quadratic.of_whiteners(self.columns, means, covariances, tolerance, [self.whitener])

    @lazy
    def posterior_terms(self) -> list[Term]:
        """Return the linear form, or the distances if a class lies so far off that the former would lose digits."""
        far = np.hypot.reduce(self.positions, axis=1, initial=0).max() >= FAR_CLASS
        return [self.distances if far else self.linear_form]

    @lazy
    def centre(self) -> Array:
        """Return the mean of the class means, weighted by the priors."""
        priors, means = np.exp(self.background.priors.logs), self.statistics.means
        anchor = means[np.argmax(priors)]  # Summing about this keeps a constant column exact.
        return anchor + priors / priors.sum() @ np.where(priors[:, None] > 0, means - anchor, 0)

    @lazy
    def offsets(self) -> Array:
        """Return the class means less the centre, as classes x features."""
        return np.where(self.class_weights[:, None] > 0, self.statistics.means - self.centre, 0)

    @lazy
    def positions(self) -> Array:
        """Return the whitened offsets, as classes x directions."""
        return self.offsets @ self.whitener.matrix

    @lazy
    def linear_form(self) -> Linear:
        """Return the log densities as a linear term, without the quadratic part that all classes share."""
        with np.errstate(over="ignore"):
            slopes, constants = self.positions @ self.whitener.matrix.T, -(self.positions**2).sum(axis=1) / 2
        return Linear(columns=self.columns, slopes=slopes, origins=self.centre, constants=constants)

    # These methods serve `transform` and `decision_function`.

    def check_components(self) -> int:
        """Return the number of components that `transform` gives, or raise if `n_components` is too large."""
        n_features, n_classes = len(self.columns), len(self.class_weights)
        most = min(n_features, n_classes - 1)
        if (self.settings["n_components"] or 0) > most:
            raise ValueError(
                "n_components cannot be larger than min(n_features, n_classes - 1); "
                f"the model has {n_features} feature(s) and {n_classes} class(es)."
            )
        return self.settings["n_components"] or most

    @lazy
    def discriminants(self) -> tuple[Array, Array]:
        """Return the directions that separate the classes, as columns from the best, and each one's share of that."""
        between = np.exp(self.background.priors.logs / 2)[:, None] * self.positions
        _, lengths, axes = np.linalg.svd(between, full_matrices=False)
        longest = lengths.max(initial=0)
        # The guard keeps one far class from making the other directions look negligible.
        least = self.tolerance * (min(longest, FAR_CLASS) if self.guarded else longest)
        n_kept, n_components = int((lengths > least).sum()), self.check_components()
        shares = (lengths / (longest or 1)) ** 2
        if self.settings["solver"] == "eigen":  # scikit-learn then keeps even directions that separate nothing.
            n_kept, n_lacking = max(n_kept, n_components), max(0, n_components - len(axes))
            axes, shares = np.pad(axes, ((0, n_lacking), (0, 0))), np.pad(shares, (0, n_lacking))
        directions = self.whitener.matrix @ axes[:n_kept].T
        # LAPACK's signs are arbitrary. These make a model's transform the same however it was batched.
        largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=0)[None], 0)
        return directions * np.sign(largest), (shares / (shares.sum() or 1))[:n_components]

    @lazy
    def decision_form(self) -> tuple[Array, Array]:
        """Return the weights and offsets for which the scores are (x - centre) @ weights + offsets.

        With two classes there is one score, which is the second class's less the first's.
        """
        weights, offsets = self.linear_form.slopes.T, self.background.priors.logs + self.linear_form.constants
        return (np.diff(weights), np.diff(offsets)) if len(offsets) == 2 else (weights, offsets)

    @property
    def n_parameters(self) -> int:
        d = len(self.columns)
        return len(self.class_weights) * d + d * (d + 1) // 2


def guard_covariance(covariance: Array | LowRank, means: Array, n_rows: float) -> Array | LowRank:
    """Return the pooled covariance with the default guards applied, given the classes x features means.

    If the rows are few, it is shrunk towards its diagonal. A column that is constant within the classes but differs
    between them gets a small variance, so that it is not dropped.
    """
    if isinstance(covariance, LowRank):
        variances = covariance.variances
        rows = covariance.factor / np.sqrt(np.where(variances > 0, variances, 1))
        products = rows @ rows.T  # This has the same sum of squares as the correlation matrix.
    else:
        variances, products = np.diag(covariance), to_correlations(covariance)
    share = compiled.few_rows_shrinkage(np.sum(products**2), float(np.count_nonzero(variances)), n_rows - len(means))
    added = np.where(variances > 0, share * variances, CONSTANT_SHARE * np.ptp(means, axis=0) ** 2)
    if not added.any():
        return covariance
    if not share:
        return (covariance.dense() if isinstance(covariance, LowRank) else covariance) + np.diag(added)
    added[added == 0] = 1  # A column that is constant everywhere may have any variance.
    if isinstance(covariance, LowRank):
        return LowRank(added, np.sqrt(1 - share) * covariance.factor)
    return (1 - share) * covariance + np.diag(added)


def add_separating_directions(
    whitener: Whitener, covariance: Array, means: Array, shares: Array, n_rows: float
) -> Whitener:
    """Return the whitener with the directions put back that it dropped although they separate the classes.

    The class means must differ along such a direction by more than chance and rounding can explain.
    """
    n_features, rank = whitener.matrix.shape
    if rank >= np.count_nonzero(np.diag(covariance)):
        return whitener
    n_lost = n_features - rank
    spreads, varies = spreads_of(covariance), np.diag(covariance) > 0
    values, vectors = np.linalg.eigh(to_correlations(covariance))
    offsets = means - means[0]
    between = np.sqrt(shares)[:, None] * (offsets - shares @ offsets) / spreads @ vectors

    # Rounding blurs the eigenvalues, lets the kept directions leak into the lost ones, and moves the means.
    rounding = least_eigenvalue(0, n_features)
    leak = np.sum((rounding * between[:, n_lost:] / values[n_lost:]) ** 2)
    moved = (sys.float_info.epsilon * np.abs(means).max(axis=0) * varies / spreads) ** 2 @ vectors[:, :n_lost] ** 2
    deviations = np.sqrt(np.maximum(values[:n_lost], rounding + (leak + moved) / SEPARATION))

    _, lengths, axes = np.linalg.svd(between[:, :n_lost] / deviations, full_matrices=False)
    separating = lengths**2 > SEPARATION + CHANCE * (len(means) + n_lost - 2) / n_rows
    directions = vectors[:, :n_lost] / deviations @ axes[separating].T
    log_scale = np.sum(np.log(np.linalg.norm(directions, axis=0)) - LOG_TWO_PI / 2)
    matrix = np.hstack([whitener.matrix, directions * (varies / spreads)[:, None]])
    return Whitener(matrix, whitener.log_scale + log_scale)
