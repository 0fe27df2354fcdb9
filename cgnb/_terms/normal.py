"""The normal form: an independent normal distribution for each class and column, as in GaussianNB."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Outline, Term, points_around


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Normal(Term):
    """The sum over the columns of -((x - mean)^2 / variance + log(2 pi variance)) / 2.

    A variance is 0 only in a column that is the same in all classes, and that column adds nothing.
    """

    means: Array  # (n_classes, n_columns)
    variances: Array  # (n_classes, n_columns)

    needs_sorted_entries = True  # The sparse scorer walks through a row's entries and a list of columns together.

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
        distances = np.zeros(means.shape[1])
        with np.errstate(over="ignore"):
            for k in range(1, len(priors)):
                both = np.hypot(deviations[k], deviations[:k])
                unlike = np.minimum(((deviations[k] - deviations[:k]) / both) ** 2, 1)
                overlap = np.sqrt(1 - unlike) * np.exp(-(((means[k] - means[:k]) / both) ** 2) / 4)
                distances += priors[k] * (priors[:k] @ (1 - overlap))
        return distances
