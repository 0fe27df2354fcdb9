"""The kind "poisson", for counts. A class scores x log(rate) - rate."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Settings
from .._runtime.dispatch import compiled
from .._statistics.moments import COUNT, MEAN, Moments
from .._terms import transforms
from .._terms.base import Live, Term
from .._terms.linear import Linear
from .base import Family
from .ratios import CategorySmoothing


class Poisson(Family[Moments]):
    """The family of Poisson columns."""

    name = "poisson"
    statistics_type = Moments
    domain = transforms.COUNT

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Moments | None) -> Moments:
        return Moments.from_batch(*batch, True, n_jobs)

    def build_terms(self) -> list[Term]:
        """Return one linear term, in which a column of only zeros has no weight.

        A class's rate is its mean, after `alpha` rows at the overall mean are added to it.
        """
        counts, means = self.statistics.values[:, COUNT], self.statistics.values[:, MEAN]
        overall = (counts / np.where(counts.any(axis=0), counts.sum(axis=0), 1) * means).sum(axis=0)
        own = counts / np.where(counts > 0, counts + CategorySmoothing.of(self.settings).weight(self.row_weight), 1)
        rates = own * means + (1 - own) * overall
        with np.errstate(divide="ignore"):
            slopes = np.log(rates)
        moments = rates, np.sqrt(rates)
        term = Linear(columns=self.columns, transform=self.domain, slopes=slopes, intercepts=-rates, moments=moments)
        return [term.apply_weights(1.0 * rates.any(axis=0))]

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        smoothing = CategorySmoothing.of(self.settings)
        term = Live(
            columns=self.columns,
            transform=self.domain,
            form=compiled.LivePoisson,
            statistics=self.statistics,
            parameters=smoothing,
        )
        return [term]

    @property
    def n_parameters(self) -> int:
        return len(self.class_weights) * len(self.columns)
