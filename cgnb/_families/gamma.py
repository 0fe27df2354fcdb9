"""The kind "gamma", for positive numbers. A class's log density is (shape - 1) log x - rate x, plus a constant."""

from __future__ import annotations

from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Settings
from .._runtime.dispatch import compiled
from .._statistics.bundle import Bundle
from .._statistics.moments import Moments
from .._terms.base import Live, Term
from .._terms.linear import Linear
from .._terms.transforms import LOG, Transform
from .base import Family
from .gaussian import Gaussian, LogNormal, Smoothing, check_variances, smooth


class GammaMoments(Bundle):
    """The moments of log x and of x."""

    member_types = MappingProxyType({"logs": Moments, "values": Moments})


class LiveGammaParameters(NamedTuple):
    """What `compiled.LiveGamma` needs beside the moments of x."""

    logs: Moments
    amount: float  # This and the next are as in `Smoothing`.
    guarded: bool


class Gamma(Family[GammaMoments]):
    """The family of gamma columns, whose shapes and rates have the greatest likelihood."""

    name = "gamma"
    statistics_type = GammaMoments
    domain = LOG

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: GammaMoments | None) -> GammaMoments:
        logs, values = (family.measure(batch, settings, n_jobs, None) for family in (LogNormal, Gaussian))
        return GammaMoments({"logs": logs, "values": values})

    def build_terms(self) -> list[Term]:
        """Return two linear terms for each column, one in log x and one in x."""
        logs, smoothing = self.statistics.members["logs"], Smoothing.of(self.settings)._replace(ddof=0)
        log_means, smoothed_variances, _ = smooth(logs, smoothing, self.row_weight)
        no_smoothing = smoothing._replace(amount=0.0, guarded=False)
        log_variances = smooth(logs, no_smoothing, 1).variances
        means, variances, _ = smooth(self.statistics.members["values"], no_smoothing, 1)
        means = np.where(means > 0, means, 1)  # A mean is 0 only where nothing was observed.
        # The shape follows from log(mean) - mean(log). Where that cancels, the variances give it to third order.
        log_ratios = np.where(
            log_variances < 1e-9, variances / means / means / 6 + log_variances / 3, np.log(means) - log_means
        )
        # That is about half the variance of log x, so it takes half of what the guards and the smoothing add.
        log_ratios = np.maximum(log_ratios, 0) + (smoothed_variances - log_variances) / 2
        check_variances(self, means, log_ratios)
        counted = self.class_weights > 0
        terms: list[Term] = []
        for column, mean, log_ratio in zip(self.columns[:, None], means.T, log_ratios.T, strict=True):
            shape = np.array([[compiled.solve_for_shape(value)] for value in log_ratio])
            origin = mean[counted].min()  # Both terms are taken about this, so that timestamps keep their digits.
            log, mean = Transform("log", origin), np.where(counted, mean, origin)[:, None]
            intercepts = shape * ((mean - origin) / mean - log.apply(mean)) + np.vectorize(compiled.log_peak)(shape)
            moments = mean, mean / np.sqrt(shape)
            weight = float(log_ratio[counted].all())  # A constant column gets the weight 0.
            terms += [
                Linear(
                    columns=column, transform=log, weight=weight, slopes=shape, intercepts=intercepts, moments=moments
                ),
                Linear(columns=column, weight=weight, slopes=-shape / mean, origins=np.array([origin])),
            ]
        return terms

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        members, smoothing = self.statistics.members, Smoothing.of(self.settings)
        assert isinstance(smoothing.amount, float)
        parameters = LiveGammaParameters(members["logs"], smoothing.amount, smoothing.guarded)
        return [
            Live(columns=self.columns, form=compiled.LiveGamma, statistics=members["values"], parameters=parameters)
        ]

    @property
    def n_parameters(self) -> int:
        return 2 * len(self.class_weights) * len(self.columns)
