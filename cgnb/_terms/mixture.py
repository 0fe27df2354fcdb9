"""The mixture form."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import Context, Term


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Mixture(Term):
    """The log of the summed densities of a class's normal clusters at a row's point, over the temperature.

    It is always one vote, with a link. The columns' own terms refuse a bad cell.
    """

    sources: Array  # these three make the point, as in `Coordinates`
    knots: Array
    values: Array
    sizes: Array  # class k has the next sizes[k] clusters, and at least one
    log_shares: Array  # of each cluster in its class
    means: Array  # clusters x coordinates
    covariances: Array
    temperature: float

    def compile(self, context: Context) -> compiled.Term:
        # A link measures from the best class, which must have rows.
        possible = np.where(context.class_weights > 0, 0, -np.inf)
        clusters = self.sizes.astype(float), self.log_shares, self.means, self.covariances
        return compiled.MixtureTerm(self, context, *clusters, 1 / self.temperature, possible)
