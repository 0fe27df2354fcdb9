"""KernelNB's model: a kernel density for each class and feature, tabulated from histograms into one lookup."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_length
from .._data.reader import Reader
from .._statistics.histograms import Histograms, check_histograms
from .._terms.base import Term
from .densities import Smoother, check_knots, density_term, live_densities, smoothers_of
from .snapshot import Settings, Snapshot, lazy


class KernelSnapshot(Snapshot[Histograms]):
    statistics_type = Histograms
    reader = Reader("KernelNB")

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> Histograms:
        return Histograms.from_batch(*batch, settings["missing"] == "ignore", n_jobs)

    def build_terms(self) -> list[Term]:
        self.learned_priors()  # refuses weights whose sum overflows
        return [density_term(self.statistics, self.all_columns, self.settings["bandwidth"])]

    @property
    def can_be_live(self) -> bool:
        return self.settings["bandwidth"] is None and not self.statistics.old_widths.any()

    def live_terms(self) -> list[Term]:
        return [live_densities(self.statistics, self.all_columns)]

    @property
    def smoothers(self) -> list[Smoother]:
        return smoothers_of(self.statistics, self.all_columns, self.settings["bandwidth"])

    @lazy
    def bandwidths(self) -> Array:
        self.learned_priors()
        return np.array([smoother.bandwidth for smoother in self.smoothers])

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_histograms(n_classes, n_features)

    def check(self) -> Self:
        check_length("bandwidth", self.settings["bandwidth"], self.schema.n_features, "feature")
        check_knots(self.smoothers, len(self.schema.classes))
        return super().check()
