"""The linear form: a slope and an intercept for each class and column.

It serves the multinomial, complement, Bernoulli, Poisson and gamma families, and linear discriminant analysis.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Outline, Term, hellinger_parts, points_around, times_weight


def log_sigmoid(log_odds: Array) -> Array:
    """Return the log probabilities that those log odds stand for. `numpy.logaddexp` is several times slower."""
    return np.minimum(log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Linear(Term):
    """The sum over the columns of (x - origin) * slope + intercept, plus a constant for each class.

    A slope of minus infinity makes every x but 0 impossible, and a slope of plus infinity every x but 1. The one
    possible x then adds only the intercept.
    """

    slopes: Array  # (n_classes, n_columns)
    intercepts: Array | None = None  # (n_classes, n_columns). Here and in the next two, None means 0.
    origins: Array | None = None  # (n_columns,), on the scale that follows the transform.
    constants: Array | None = None  # (n_classes,). They belong to no column, so a term with column votes has none.
    moments: tuple[Array, Array] | None = None  # These means and standard deviations of x set a plot's range.
    table: Array | None = None  # (n_columns, padded classes). Scorers read this in place of finite slopes.
    # If true, the slopes are the log odds of a 1, from which the intercepts follow. Only their sums are kept, as the
    # constants, since a table of them may be large.
    implies_intercepts: bool = False

    def spell_out_intercepts(self) -> Self:
        """Return the same term with each column's intercepts, if they were only implied."""
        if not self.implies_intercepts:
            return self
        intercepts = np.ascontiguousarray(np.where(self.slopes < np.inf, log_sigmoid(-self.slopes), 0))
        return replace(self, intercepts=intercepts, constants=None, implies_intercepts=False)

    def compile(self, context: Context) -> compiled.Term:
        if self.implies_intercepts and (context.skips_missing or context.votes or np.ndim(self.weight)):
            return self.spell_out_intercepts().compile(context)
        weight, n_classes = self.folded_weight, len(self.slopes)
        constants = np.zeros(n_classes) if self.constants is None else self.constants * weight
        slopes, table, intercepts = self.slopes, self.table, self.intercepts
        if not isinstance(weight, float) or weight != 1:
            slopes, table = times_weight(slopes.T, weight).T, None
            intercepts = None if intercepts is None else np.ascontiguousarray(times_weight(intercepts.T, weight).T)
        if intercepts is not None and not (context.skips_missing or context.votes):
            # Every row adds every intercept, so they can be summed once.
            constants = constants + intercepts.sum(axis=1)
            intercepts = None
        origins = None if self.origins is None else np.ascontiguousarray(self.origins)
        return compiled.LinearTerm(self, context, slopes, table, intercepts, origins, constants)

    def select(self, positions: list[int]) -> Self:
        return replace(
            self,
            slopes=self.slopes[:, positions],
            table=None,
            intercepts=None if self.intercepts is None else self.intercepts[:, positions],
            origins=None if self.origins is None else self.origins[positions],
            moments=self.moments and (self.moments[0][:, positions], self.moments[1][:, positions]),
        ).spell_out_intercepts()

    def outline(self, class_weights: Array) -> Outline:
        if self.moments is not None:
            means, deviations = (array[class_weights > 0, 0] for array in self.moments)
            if self.transform.name == "count":
                points = np.unique(points_around(means, deviations + 0.5).round())
                return Outline(points[self.transform.allows(points)], "probability")
            points = points_around(means, deviations)
            return Outline(points[self.transform.allows(points)], "density")
        if self.transform.name == "identity":
            return Outline(np.ones(1), "share of the class's counts", bars=True, labels=[""])
        on = np.nextafter(self.transform.parameter, np.inf) if self.transform.name == "threshold" else 1.0
        return Outline(np.array([0, on]), "probability", bars=True, labels=[0, 1])

    def class_distances(self, priors: Array, total_weight: float) -> Array | None:
        """Return the distances for multinomial or Bernoulli columns, all at once because there may be millions."""
        if self.moments is not None:
            return None
        slopes = self.slopes[priors > 0]
        priors = priors[priors > 0]
        if self.intercepts is None and not self.implies_intercepts:  # The slopes are the logs of shares.
            return hellinger_parts(np.exp(slopes), priors)
        ones = np.exp(log_sigmoid(slopes))  # The slopes are the log odds of a 1.
        return hellinger_parts(ones, priors) + hellinger_parts(1 - ones, priors)
