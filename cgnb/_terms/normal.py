"""The normal form: an independent normal distribution for each class and column, as in GaussianNB."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Outline, Term, points_around

# Beyond this many classes, each is compared with only so many that stand for the rest, so that the time stays linear.
# On random normals that moves a distance by about 1% at most.
MOST_COMPARED = 128


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Normal(Term):
    """The sum over the columns of -((x - mean)^2 / variance + log(2 pi variance)) / 2.

    A variance is 0 only in a column that is the same in all classes, and that column adds nothing.
    """

    means: Array  # (n_classes, n_columns)
    variances: Array  # (n_classes, n_columns)

    def compile(self, context: Context) -> compiled.Term:
        means, variances = np.ascontiguousarray(self.means), np.ascontiguousarray(self.variances)
        dense = compiled.NormalTerm(self, context, means, variances, self.folded_weight)
        return compiled.SparseNormalTerm(self, context, dense) if context.sparse else dense

    def select(self, positions: list[int]) -> Self:
        return replace(self, means=self.means[:, positions], variances=self.variances[:, positions])

    def outline(self, class_weights: Array) -> Outline:
        means, variances = self.means[class_weights > 0, 0], self.variances[class_weights > 0, 0]
        if not variances.all():
            return Outline(self.transform.invert(means[:1]), "probability", bars=True)
        points = self.transform.invert(points_around(means, np.sqrt(variances)))
        return Outline(points[self.transform.allows(points)], "density")

    def class_distances(self, priors: Array, total_weight: float) -> Array:
        """Return the distances between the normal distributions, shape (n_columns,).

        Each variance is first averaged with the pooled one. Otherwise a column that is merely constant in one class
        would seem to separate that class perfectly.
        """
        possible = priors > 0
        means, variances, priors = self.means[possible], self.variances[possible], priors[possible]
        deviations = np.sqrt(variances / 2 + priors @ variances / 2)
        deviations[deviations == 0] = 1  # The classes are the same in such a column, so any value gives 0.
        if len(priors) > MOST_COMPARED:
            rivals, shares = _choose_rivals(means, priors)
            rivals_means, rivals_deviations = (np.take_along_axis(each, rivals, 0) for each in (means, deviations))
        else:
            rivals_means, rivals_deviations, shares = means, deviations, priors
        distances = np.zeros(means.shape[1])
        with np.errstate(over="ignore"):
            for mean, deviation, share in zip(rivals_means, rivals_deviations, shares, strict=True):
                both = np.hypot(deviation, deviations)
                unlike = np.minimum(((deviation - deviations) / both) ** 2, 1)
                overlap = np.sqrt(1 - unlike) * np.exp(-(((mean - means) / both) ** 2) / 4)
                distances += share * (priors @ (1 - overlap))
        return distances / 2  # Each pair was counted from both sides.


def _choose_rivals(means: Array, priors: Array) -> tuple[Array, Array]:
    """Return the classes that stand for all in each column, shape (MOST_COMPARED, n_columns), and each one's share.

    They lie at even steps of the summed priors, in the order of the column's means.
    """
    order, steps = np.argsort(means, axis=0, kind="stable"), (np.arange(MOST_COMPARED) + 0.5) / MOST_COMPARED
    rivals = [ranked[np.searchsorted(priors[ranked].cumsum(), steps * priors.sum())] for ranked in order.T]
    return np.column_stack(rivals), np.full(MOST_COMPARED, priors.sum() / MOST_COMPARED)
