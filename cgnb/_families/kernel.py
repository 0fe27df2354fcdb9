"""A kernel density for each class and feature, tabulated from histograms into one lookup."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_length
from .._statistics.histograms import Histograms, check_histograms
from .._terms.base import Term
from .base import Family, lazy, skips_gaps
from .densities import Smoother, check_knots, density_term, live_densities, smoothers_of


class Kernel(Family[Histograms]):
    name = "kernel"
    statistics_type = Histograms

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Histograms | None) -> Histograms:
        return Histograms.from_batch(*batch, skips_gaps(settings), n_jobs)

    def build_terms(self) -> list[Term]:
        _ = self.background.priors.shares  # refuses weights whose sum overflows
        return [density_term(self.statistics, self.columns, self.settings.get("bandwidth"))]

    @property
    def can_be_live(self) -> bool:
        return self.settings.get("bandwidth") is None and not self.statistics.old_widths.any()

    def live_terms(self) -> list[Term]:
        return [live_densities(self.statistics, self.columns)]

    @property
    def smoothers(self) -> list[Smoother]:
        return smoothers_of(self.statistics, self.settings.get("bandwidth"))

    @lazy
    def bandwidths(self) -> Array:
        _ = self.background.priors.shares
        return np.array([smoother.bandwidth for smoother in self.smoothers])

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_histograms(n_classes, n_features)

    def check(self) -> None:
        check_length("bandwidth", self.settings.get("bandwidth"), len(self.columns), "feature")
        check_knots(self.smoothers, len(self.class_weights))
