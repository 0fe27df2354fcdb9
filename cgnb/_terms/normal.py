"""The normal form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Outline, Term, around


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Normal(Term):
    """-((x - mean)^2 / variance + log(2 pi variance)) / 2 for each column.

    A variance is 0 only in a column that is alike in all classes, and that column adds nothing.
    """

    means: Array  # classes x columns
    variances: Array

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
        points = self.transform.invert(around(means, np.sqrt(variances)))
        return Outline(points[self.transform.allows(points)], "density")
