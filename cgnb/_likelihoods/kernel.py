"""KernelNB's model: a kernel density for each class and feature, tabulated from histograms into one lookup."""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_length, check_size
from .._data.reader import Reader
from .._runtime.dispatch import kernels
from .._statistics.histograms import Histograms, check_histograms
from .._terms.base import Term
from .._terms.knots import KnotLookup
from .snapshot import Settings, Snapshot, lazy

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


def density_term(histograms: Histograms, columns: Array, bandwidth: float | list[float] | None) -> KnotLookup:
    """Of those columns. `bandwidth` may have one for each of the histograms' columns."""
    features, curves, size = histograms.features(), [], 0
    for j in columns:
        counts, edges, width = features[j]
        curves.append(tabulate(counts, edges, width, bandwidth[j] if isinstance(bandwidth, list) else bandwidth))
        check_size(size := size + curves[-1].logs.size, "classes x knots")
    bandwidths, origins, knots, logs = zip(*curves, strict=True)
    steps = np.array(bandwidths) / STEPS
    return KnotLookup(columns=columns, tables=logs, knots=knots, origins=np.array(origins), steps=steps)


class KernelSnapshot(Snapshot[Histograms]):
    statistics_type = Histograms
    reader = Reader("KernelNB")

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> Histograms:
        return Histograms.from_batch(*batch, settings["missing"] == "ignore", n_jobs)

    def build_terms(self) -> list[Term]:
        return [self.densities]

    @lazy
    def densities(self) -> KnotLookup:
        self.learned_priors()  # refuses weights whose sum overflows
        return density_term(self.statistics, self.all_columns, self.settings["bandwidth"])

    @property
    def bandwidths(self) -> Array:
        return self.densities.steps * STEPS

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_histograms(n_classes, n_features)

    def check(self) -> Self:
        check_length("bandwidth", self.settings["bandwidth"], self.schema.n_features, "feature")
        return super().check()
