"""Kernel densities, tabulated at knots from a feature's bins.

By default they are smoothed on the scale of ranks, which src/train/densities.pyx describes. A stated bandwidth, or a
model that began in format 1, smooths by one width in the feature's own units.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .._data.checks import MAX_MODEL_CELLS, Array, check_size
from .._runtime.dispatch import kernels
from .._statistics.histograms import FADED, Bins, Histograms
from .._terms.knots import KnotLookup
from .._terms.live import Live

STEPS, FURTHEST = kernels.KNOT_STEPS, kernels.FURTHEST_KNOT
RADIUS = STEPS * kernels.KERNEL_REACH
KERNEL = np.exp(-((np.arange(-RADIUS, RADIUS + 1) / STEPS) ** 2) / 2)
KERNEL *= STEPS / KERNEL.sum()
MOST_PIECES = 8  # into which a bin that is wider than the bandwidth is cut


class Curve(NamedTuple):
    """One feature's `logs` (knots x classes), at origin + knots * step. A feature with one value has no knots.

    They are log densities or, if `by_rank`, the logs of each class's share of its rows between one knot and the next.
    """

    origin: float
    step: float
    knots: Array
    logs: Array
    by_rank: bool


def quantile(centres: Array, shares: Array, p: float) -> float:
    """The mean of the quantiles near p. A single one would jump when rounding moves a weight."""
    half = min(p, 1 - p) / 25
    inside = np.diff(np.clip(np.cumsum(shares), p - half, p + half), prepend=p - half)
    middle = centres[np.argmax(inside)]
    return float(middle + inside @ (centres - middle) / (2 * half))


def silverman(centres: Array, counts: Array, row: float) -> float:
    """0.9 min(sd, IQR / 1.34) n^(-1/5). Where ties fill the middle half, a wider range of quantiles stands in."""
    shares, offsets = counts / counts.sum(), centres - centres[np.argmax(counts)]
    spread = float(shares @ (offsets - shares @ offsets) ** 2) ** 0.5
    for tail in 4.0 ** -np.arange(1, 6):
        span = quantile(offsets, shares, 1 - tail) - quantile(offsets, shares, tail)
        if span > 0:
            spread = min(spread, span / (2 * NormalDist().inv_cdf(1 - tail)))
            break
    return 0.9 * spread * max(float(counts.sum()) / row, 1) ** -0.2


class Smoother(NamedTuple):
    """One feature's bins, and how to smooth them."""

    bins: Bins
    row: float  # the weight that counts as one row
    stated: float | None  # bandwidth
    old_width: float

    @property
    def by_rank(self) -> bool:
        return self.stated is None and not self.old_width

    @property
    def varies(self) -> bool:
        return len(self.bins.centres) > 1 and bool(self.bins.counts.any())

    @property
    def bandwidth(self) -> float:
        """In the feature's units: 0 if it is constant, and a typical width if the smoothing is by rank."""
        if not self.varies:
            return 0.0
        width = self.stated or silverman(self.bins.centres, self.bins.counts.sum(axis=1), self.row)
        return max(width, self.old_width, STEPS * np.finfo(float).tiny)

    def pieces(self, bandwidth: float) -> tuple[float, Array, Array]:
        """An origin; how many steps from it the pieces of the bins lie; and how many pieces each bin has."""
        centres, widths = self.bins.centres, self.bins.widths * (self.bins.shifts > 0)
        origin = centres[len(centres) // 2]
        with np.errstate(over="ignore"):
            cuts = np.clip(np.ceil(widths / bandwidth), 1, MOST_PIECES).astype(int)
            numbers = np.arange(cuts.sum()) - np.repeat(np.cumsum(cuts) - (cuts + 1) / 2, cuts)
            offsets = np.repeat(centres - origin, cuts) + numbers * np.repeat(widths / cuts, cuts)
            return origin, np.clip(offsets / (bandwidth / STEPS), -FURTHEST, FURTHEST), cuts

    def n_knots_by_width(self) -> int:
        _, steps, _ = self.pieces(self.bandwidth)
        return int(np.minimum(np.diff(np.unique(np.floor(steps)), prepend=-np.inf), 2 * RADIUS).sum())

    def curve(self) -> Curve:
        if not self.varies:
            return Curve(self.bins.centres.sum(), 1.0, np.empty(0), self.bins.counts[:0], False)
        if self.by_rank:
            origin, knots, logs = kernels.smooth_by_rank(self.bins, self.row)
            return Curve(origin, 1.0, knots, logs, True)
        return self.curve_by_width(self.bandwidth)

    def curve_by_width(self, bandwidth: float) -> Curve:
        """Spread each piece over the two nearest knots, then convolve. Empty stretches have no knots."""
        origin, steps, cuts = self.pieces(bandwidth)
        below, total = np.floor(steps), self.bins.counts.sum()
        knots = np.unique(np.unique(below)[:, None] + np.arange(1 - RADIUS, RADIUS + 1))
        at = np.searchsorted(knots, below) + RADIUS
        shares = np.repeat(self.bins.counts / total / cuts[:, None], cuts, axis=0)
        mass = np.zeros((len(knots) + 2 * RADIUS, shares.shape[1]))
        np.add.at(mass, at, shares * (1 - (steps - below))[:, None])
        np.add.at(mass, at + 1, shares * (steps - below)[:, None])
        smooth = np.lib.stride_tricks.sliding_window_view(mass, len(KERNEL), axis=0) @ KERNEL
        # Each class gets one more row, spread as all are together, so that no one feature is a veto.
        seen, overall = self.bins.counts.sum(axis=0) + self.row, smooth.sum(axis=1, keepdims=True)
        densities = np.maximum(smooth * (total / seen) + overall * (self.row / seen), np.finfo(float).tiny)
        return Curve(origin, bandwidth / STEPS, knots, np.log(densities) - np.log(bandwidth), False)


def smoothers_of(histograms: Histograms, bandwidth: float | list[float] | None) -> list[Smoother]:
    row, old_widths = histograms.row, histograms.old_widths.tolist()
    stated = bandwidth if isinstance(bandwidth, list) else [bandwidth] * len(old_widths)
    return [
        Smoother(histograms.features[j], 1.0 if old_widths[j] else row, stated[j], old_widths[j])
        for j in range(len(old_widths))
    ]


def check_knots(smoothers: list[Smoother], n_classes: int) -> None:
    """Smoothing by rank makes fewer knots than the bins for which there is already room."""
    by_width = [smoother for smoother in smoothers if not smoother.by_rank]
    most_knots = sum(len(smoother.bins.centres) for smoother in by_width) * MOST_PIECES * 2 * RADIUS
    if n_classes * most_knots > MAX_MODEL_CELLS:
        n_knots = sum(smoother.n_knots_by_width() for smoother in by_width if smoother.varies)
        check_size(n_classes * n_knots, "classes x knots", "bandwidth is not far too small, and that y holds classes")


def live_densities(histograms: Histograms, columns: Array) -> Live:
    """As `density_term`, for columns that are all smoothed by rank: none has a stated bandwidth or an old width."""
    return Live(columns=columns, form=kernels.LiveDensities, arguments=(histograms, FADED))


def density_term(histograms: Histograms, columns: Array, bandwidth: float | list[float] | None) -> KnotLookup:
    """Of those columns. `bandwidth` may have one for each of the histograms' columns."""
    smoothers = smoothers_of(histograms, bandwidth)
    check_knots(smoothers, len(histograms.weight))
    origins, steps, knots, logs, by_rank = zip(*(smoother.curve() for smoother in smoothers), strict=True)
    return KnotLookup(
        columns=columns,
        tables=logs,
        knots=knots,
        origins=np.array(origins),
        steps=np.array(steps),
        per_interval=np.array(by_rank),
    )
