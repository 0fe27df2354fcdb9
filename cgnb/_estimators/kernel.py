"""KernelNB: a kernel density for each class and feature, tabulated from histograms."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.checks import Array, Weights, check_length, check_priors, check_size, choice, number_or_each
from .._data.labels import Labels
from .._data.tables import Table
from .._likelihoods.snapshot import Settings, lazy
from .._runtime.dispatch import kernels
from .._statistics.histograms import Histograms, check_histograms
from .base import fitted
from .gaussian import MISSING
from .naive import NaiveEstimator, NaiveSnapshot, Profile
from .streaming import StreamingEstimator

STEPS, FURTHEST = kernels.KNOT_STEPS, kernels.FURTHEST_KNOT
RADIUS = STEPS * kernels.KERNEL_REACH
KERNEL = np.exp(-((np.arange(-RADIUS, RADIUS + 1) / STEPS) ** 2) / 2)
KERNEL *= STEPS / KERNEL.sum()
PSEUDO_ROWS = 1.0  # drawn from all classes and added to each, so that no density is 0 and no one feature is a veto


def quantile(centres: Array, shares: Array, p: float) -> float:
    """The mean of the quantiles near p. A single one would jump when rounding moves a weight."""
    half = min(p, 1 - p) / 25
    inside = np.diff(np.clip(np.cumsum(shares), p - half, p + half), prepend=p - half)
    middle = centres[np.argmax(inside)]
    return float(middle + inside @ (centres - middle) / (2 * half))


def silverman(centres: Array, counts: Array) -> float:
    """0.9 min(sd, IQR / 1.34) n^(-1/5). Where ties fill the middle half, a wider range of quantiles stands in."""
    shares, offsets = counts / counts.sum(), centres - centres[np.argmax(counts)]
    spread = float(shares @ (offsets - shares @ offsets) ** 2) ** 0.5
    for tail in 4.0 ** -np.arange(1, 6):
        span = quantile(offsets, shares, 1 - tail) - quantile(offsets, shares, tail)
        if span > 0:
            spread = min(spread, span / (2 * NormalDist().inv_cdf(1 - tail)))
            break
    return 0.9 * spread * max(float(counts.sum()), 1) ** -0.2


class Curve(NamedTuple):
    """One feature's log densities (knots x classes), at origin + knots * bandwidth / STEPS."""

    bandwidth: float
    origin: float
    knots: Array
    logs: Array

    def steps_to(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.clip((x - self.origin) / (self.bandwidth / STEPS), -FURTHEST, FURTHEST)


def tabulate(counts: Array, edges: Array, width: float, bandwidth: float | None) -> Curve:
    """Spread each bin over the two nearest knots, then convolve. A feature with one value has no knots."""
    occupied = counts.any(axis=0)
    counts, centres = counts[:, occupied], edges[occupied] + width / 2
    if len(centres) < 2:
        return Curve(0.0, centres.sum(), np.empty(0), np.empty((0, len(counts))))
    bandwidth = max(bandwidth or silverman(centres, counts.sum(axis=0)), width, STEPS * np.finfo(float).tiny)
    curve = Curve(bandwidth, centres[len(centres) // 2], centres, counts)
    steps = curve.steps_to(centres)
    below = np.floor(steps)
    anchors = np.unique(below)[:, None]
    knots = np.unique(anchors + np.arange(1 - RADIUS, RADIUS + 1))
    at = np.searchsorted(knots, below) + RADIUS
    total = counts.sum()
    mass = np.zeros((len(knots) + 2 * RADIUS, len(counts)))
    np.add.at(mass, at, (counts / total * (1 - (steps - below))).T)
    np.add.at(mass, at + 1, (counts / total * (steps - below)).T)
    smooth = np.lib.stride_tricks.sliding_window_view(mass, len(KERNEL), axis=0) @ KERNEL
    seen, overall = counts.sum(axis=1) + PSEUDO_ROWS, smooth.sum(axis=1, keepdims=True)
    densities = np.maximum(smooth * (total / seen) + overall * (PSEUDO_ROWS / seen), np.finfo(float).tiny)
    return curve._replace(knots=knots, logs=np.log(densities) - np.log(bandwidth))


class KernelSnapshot(NaiveSnapshot[Histograms]):
    statistics_type = Histograms
    owner = "KernelNB"

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_histograms(n_classes, n_features)

    @classmethod
    def from_batch(
        cls, settings: Settings, table: Table, labels: Labels, weights: Weights, n_jobs: int | None, old: Self | None
    ) -> Histograms:
        return Histograms.from_batch(table, labels, weights, settings["missing"] == "ignore", n_jobs)

    def check(self) -> Self:
        check_length("bandwidth", self.settings["bandwidth"], self.schema.n_features, "feature")
        return super().check()

    @lazy
    def curves(self) -> list[Curve]:
        self.learned_priors()  # refuses weights whose sum overflows
        stated, curves, size = self.settings["bandwidth"], [], 0
        for j, feature in enumerate(self.statistics.features()):
            curves.append(tabulate(*feature, stated[j] if isinstance(stated, list) else stated))
            check_size(size := size + curves[-1].logs.size, "classes x knots")
        return curves

    @property
    def bandwidths(self) -> Array:
        return np.array([curve.bandwidth for curve in self.curves])

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        _, origins, knots, logs = zip(*self.curves, strict=True)
        sizes, entries = np.array([len(run) for run in knots], float), np.ascontiguousarray(np.vstack(logs))
        grid = np.hstack(knots), np.array(origins), self.bandwidths / STEPS
        return kernels.Densities(entries, self.log_priors, sizes, *grid, self.gaps, joint)

    def terms(self, block: Array, columns: Any) -> Array:
        terms = np.zeros((*block.shape, len(self.schema.classes)))
        for place, j in enumerate(np.arange(self.schema.n_features)[columns]):
            curve, seen = self.curves[j], np.flatnonzero(~np.isnan(block[:, place]))
            for k, logs in enumerate(curve.logs.T if len(curve.knots) else ()):
                terms[seen, place, k] = np.interp(curve.steps_to(block[seen, place]), curve.knots, logs)
        return terms

    def profile(self, j: int) -> Profile:
        bandwidth, origin, knots, logs = self.curves[j]
        if not len(knots):
            return Profile(np.ones((logs.shape[1], 1)), levels=[origin])
        return Profile(np.exp(logs.T), "density", origin + knots * bandwidth / STEPS)


class KernelNB(NaiveEstimator[KernelSnapshot], StreamingEstimator[KernelSnapshot]):
    """Naive Bayes with a kernel density for each class and feature: for features that are skewed or have several modes.

    Parameters
    ----------
    bandwidth : the kernel's standard deviation: a number, or one for each feature; by default Silverman's rule
    priors, missing, n_jobs : as for GaussianNB
    """

    _model_type = KernelSnapshot

    bandwidth_ = fitted[Array](lambda model: model.bandwidths, "Each feature's bandwidth; 0 if it is constant.")

    def __init__(
        self, *, priors: Any = None, bandwidth: Any = None, missing: str = "raise", n_jobs: int | None = None
    ) -> None:
        self.priors = priors
        self.bandwidth = bandwidth
        self.missing = missing
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        bandwidth = None if self.bandwidth is None else number_or_each("bandwidth", self.bandwidth)
        if bandwidth is not None and not np.all(bandwidth):
            raise ValueError("bandwidth must be above 0, or None to choose it from the data.")
        missing = choice("missing", self.missing, MISSING)
        return {"priors": check_priors(self.priors), "bandwidth": bandwidth, "missing": missing}

    def _input_tags(self) -> dict[str, bool]:
        return {"allow_nan": self.missing == "ignore"}
