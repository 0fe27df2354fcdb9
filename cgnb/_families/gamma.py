"""The kind "gamma", for positive numbers. A class's log density is (shape - 1) log x - rate x, plus a constant."""

from __future__ import annotations

import math
from types import MappingProxyType

import numpy as np

from .._data.batch import Batch
from .._data.checks import Settings
from .._statistics.bundle import Bundle
from .._statistics.moments import COUNT, VARIANCE, Moments
from .._terms.base import Term
from .._terms.linear import Linear
from .._terms.transforms import LOG, Transform
from .base import Family
from .gaussian import Gaussian, LogNormal, Smoothing, check_variances, smooth


class GammaMoments(Bundle):
    """The moments of log x and of x."""

    member_types = MappingProxyType({"logs": Moments, "values": Moments})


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
        log_means, log_variances, epsilon = smooth(logs, smoothing, self.row_weight)
        no_smoothing = smoothing._replace(amount=0.0, guarded=False)
        means, variances, _ = smooth(self.statistics.members["values"], no_smoothing, 1)
        means = np.where(means > 0, means, 1)  # A mean is 0 only where nothing was observed.
        # The shape follows from log(mean) - mean(log). Where that cancels, the variances give it to third order.
        log_ratios = np.where(
            log_variances - epsilon < 1e-9,
            variances / means / means / 6 + (log_variances - epsilon) / 3,
            np.log(means) - log_means,
        )
        constant = (logs.values[:, COUNT] > 0) & (logs.values[:, VARIANCE] == 0)
        log_ratios = np.where(constant, log_variances / 2, np.maximum(log_ratios, 0) + epsilon / 2)
        check_variances(self, means, log_ratios)
        counted = self.class_weights > 0
        terms: list[Term] = []
        for column, mean, log_ratio in zip(self.columns[:, None], means.T, log_ratios.T, strict=True):
            shape = np.array([[solve_for_shape(value) if value > 1e-300 else 1.0] for value in log_ratio])
            origin = mean[counted].min()  # Both terms are taken about this, so that timestamps keep their digits.
            log, mean = Transform("log", origin), np.where(counted, mean, origin)[:, None]
            intercepts = shape * ((mean - origin) / mean - log.apply(mean)) + np.vectorize(log_peak)(shape)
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
    def n_parameters(self) -> int:
        return 2 * len(self.class_weights) * len(self.columns)


def solve_for_shape(log_ratio: float) -> float:
    """Return the shape for which log(shape) - digamma(shape) equals `log_ratio`.

    The shape times the left side changes slowly, so repeatedly rescaling the shape converges.
    """
    shape = 0.5 / log_ratio
    for _ in range(25):
        far = shape + 20  # This far out, the asymptotic series of digamma is exact to rounding.
        r = 1 / (far * far)
        series = 0.5 / far + r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))
        shape *= (series + sum(1 / (shape + i) for i in range(20)) - math.log1p(20 / shape)) / log_ratio
    return shape


def log_peak(shape: float) -> float:
    """Return shape log(shape) - shape - lgamma(shape), by Stirling's series where those would cancel."""
    if shape > 1e4:
        return math.log(shape / (2 * math.pi)) / 2 - 1 / (12 * shape)
    return shape * math.log(shape) - shape - math.lgamma(shape)
