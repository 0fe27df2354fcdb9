"""The linear form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Outline, Term, around, times_weight


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Linear(Term):
    """(x - origin) slope + intercept for each column, and a constant for each class.

    A slope of minus infinity rules out any x but 0, and one of infinity any but 1. That x adds the intercept alone.
    """

    slopes: Array  # classes x columns
    intercepts: Array | None = None  # the same; None is 0, as for the next two
    origins: Array | None = None  # of each column, after the transform
    constants: Array | None = None  # of each class: only in a term that has no votes, or a link
    moments: tuple[Array, Array] | None = None  # the raw values' means and deviations, which say what to draw

    def compile(self, context: Context) -> compiled.Term:
        weight, n_classes = self.folded_weight, len(self.slopes)
        constants = np.zeros(n_classes) if self.constants is None else self.constants * weight
        intercepts = None if self.intercepts is None else times_weight(self.intercepts.T, weight)
        if intercepts is not None and not (context.skips_missing or context.votes):
            constants, intercepts = constants + np.ascontiguousarray(intercepts.T).sum(axis=1), None
        origins = np.zeros(len(self.columns)) if self.origins is None else np.ascontiguousarray(self.origins)
        return compiled.LinearTerm(self, context, times_weight(self.slopes.T, weight), intercepts, origins, constants)

    def select(self, positions: list[int]) -> Self:
        return replace(
            self,
            slopes=self.slopes[:, positions],
            intercepts=None if self.intercepts is None else self.intercepts[:, positions],
            origins=None if self.origins is None else self.origins[positions],
            moments=self.moments and (self.moments[0][:, positions], self.moments[1][:, positions]),
        )

    def outline(self, class_weights: Array) -> Outline:
        if self.moments is not None:
            whole = self.transform.name == "count"
            means, deviations = (array[class_weights > 0, 0] for array in self.moments)
            points = np.unique(around(means, deviations + 0.5).round()) if whole else around(means, deviations)
            return Outline(points[self.transform.allows(points)], "probability" if whole else "density")
        if self.transform.name == "identity":
            return Outline(np.ones(1), "share of the class's counts", bars=True, labels=[""])
        on = np.nextafter(self.transform.parameter, np.inf) if self.transform.name == "threshold" else 1.0
        return Outline(np.array([0, on]), "probability", bars=True, labels=[0, 1])
