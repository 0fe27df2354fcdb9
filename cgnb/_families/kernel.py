"""A kernel density for each class and column, tabulated from histograms into one lookup.

By default it is smoothed on the scale of ranks, by src/loops/densities.pxi. A stated bandwidth is one width in the
column's own units.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import MAX_MODEL_CELLS, Array, Settings, check_length, check_size
from .._runtime.dispatch import kernels
from .._statistics.histograms import BINS, Histograms, check_histograms
from .._terms.base import Term
from .._terms.knots import KnotLookup
from .._terms.live import Live
from .base import Family, lazy, skips_gaps

MOST_SLICES = 8  # into which a bin is cut, so that each is narrower than half a stated bandwidth
STEPS = kernels.KNOT_STEPS  # knots in a stated bandwidth
RADIUS = STEPS * kernels.KERNEL_REACH
TAIL_AREA = 0.947  # beyond an outermost knot, over the area of the interval beside it
TINY = np.finfo(float).tiny


class Curve(NamedTuple):
    """One column's share of a `KnotLookup`. A column with one bin has no knots."""

    origin: float
    step: float
    knots: Array
    logs: Array  # knots x classes
    masses: Array


class Kernel(Family[Histograms]):
    name = "kernel"
    statistics_type = Histograms

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Histograms | None) -> Histograms:
        return Histograms.from_batch(batch, skips_gaps(settings), n_jobs, known)

    @classmethod
    def measure_again(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Histograms) -> Histograms:
        return known.recounted(batch, n_jobs)

    def build_terms(self) -> list[Term]:
        _ = self.background.priors.shares  # refuses weights whose sum overflows
        if self.background.given is not None:  # a table that was stored with the model
            return [KnotLookup.restore(self.background.given, self.columns, len(self.class_weights))]
        origins, steps, knots, logs, masses = zip(*map(self.curve, range(len(self.columns))), strict=True)
        term = KnotLookup(
            columns=self.columns,
            tables=logs,
            knots=knots,
            origins=np.array(origins),
            steps=np.array(steps),
            per_interval=np.full(len(knots), self.stated is None),
            masses=masses,
        )
        return [term]

    def curve(self, j: int) -> Curve:
        knots, counts = self.statistics.knots(j), self.statistics.bins(j)[2]
        if not self.varies[j]:
            return Curve(knots[:1].sum(), 1.0, knots[:0], counts[:0], knots[:0])
        if self.stated is not None:
            return self.curve_by_width(j, counts, self.stated[j])
        shares = counts.sum(axis=1) / counts.sum()
        masses = np.maximum(shares + np.append(shares[1:], 0), TINY)
        masses /= masses[:-1].sum() + TAIL_AREA * (masses[0] + masses[-2])
        return Curve(0.0, 1.0, knots, kernels.smooth_by_rank(self.statistics, j, self.row_weight), masses)

    def curve_by_width(self, j: int, counts: Array, bandwidth: float) -> Curve:
        """Spread each slice over the two nearest knots, then convolve. Empty stretches have no knots."""
        origin, steps, cuts = self.slices(j)
        below, total = np.floor(steps), counts.sum()
        knots = np.unique(np.unique(below)[:, None] + np.arange(1 - RADIUS, RADIUS + 1))
        at = np.searchsorted(knots, below) + RADIUS
        shares = np.repeat(counts / total / cuts[:, None], cuts, axis=0)
        mass = np.zeros((len(knots) + 2 * RADIUS, shares.shape[1]))
        np.add.at(mass, at, shares * (1 - (steps - below))[:, None])
        np.add.at(mass, at + 1, shares * (steps - below)[:, None])
        kernel = np.exp(-((np.arange(-RADIUS, RADIUS + 1) / STEPS) ** 2) / 2)
        smooth = np.lib.stride_tricks.sliding_window_view(mass, len(kernel), axis=0) @ (kernel * STEPS / kernel.sum())
        # Each class gets one more row, spread as all are together, so that no one column is a veto.
        seen, overall = counts.sum(axis=0) + self.row_weight, smooth.sum(axis=1, keepdims=True)
        densities = np.maximum(smooth * (total / seen) + overall * (self.row_weight / seen), TINY)
        return Curve(origin, bandwidth / STEPS, knots, np.log(densities) - np.log(bandwidth), np.ones(len(knots)))

    def slices(self, j: int) -> tuple[float, Array, Array]:
        """An origin; how many steps from it the slices of the bins lie; and how many slices each bin has."""
        assert self.stated is not None
        (lows, highs, _), knots, bandwidth = self.statistics.bins(j), self.statistics.knots(j), self.stated[j]
        origin, widths = knots[len(knots) // 2], highs - lows
        with np.errstate(over="ignore"):
            cuts = np.clip(np.ceil(2 * widths / bandwidth), 1, MOST_SLICES).astype(int)
            numbers = np.arange(cuts.sum()) - np.repeat(np.cumsum(cuts) - (cuts + 1) / 2, cuts)
            offsets = np.repeat(knots - origin, cuts) + numbers * np.repeat(widths / cuts, cuts)
            return origin, np.clip(offsets / (bandwidth / STEPS), -kernels.FURTHEST_KNOT, kernels.FURTHEST_KNOT), cuts

    @lazy
    def stated(self) -> Array | None:
        """Each column's bandwidth."""
        stated = self.settings.get("bandwidth")
        return None if stated is None else np.maximum(stated, np.full(len(self.columns), STEPS * TINY))

    @lazy
    def varies(self) -> Array:
        return (self.statistics.lows[:, 1] < np.inf) & self.statistics.counts.any(axis=(1, 2))

    @lazy
    def bandwidths(self) -> Array:
        """In each column's units: 0 if it is constant, and a typical width if the smoothing is by rank."""
        _ = self.background.priors.shares
        if self.background.given is not None:
            return self.background.given.floats("bandwidths", (len(self.columns),))
        if self.stated is not None:
            return self.stated * self.varies
        return np.array(
            [_silverman(self.statistics, j, self.row_weight) if v else 0.0 for j, v in enumerate(self.varies)]
        )

    @property
    def can_be_live(self) -> bool:
        return self.stated is None and self.background.given is None

    def live_terms(self) -> list[Term]:
        return [Live(columns=self.columns, form=kernels.LiveDensities, arguments=(self.statistics,))]

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_histograms(n_classes, n_features)

    def check(self) -> None:
        check_length("bandwidth", self.settings.get("bandwidth"), len(self.columns), "feature")
        if self.background.given is not None:
            _ = self.terms, self.bandwidths
        most_knots = len(self.columns) * BINS * MOST_SLICES * 2 * RADIUS
        if self.stated is not None and len(self.class_weights) * most_knots > MAX_MODEL_CELLS:
            starts = (np.unique(np.floor(self.slices(j)[1])) for j in np.flatnonzero(self.varies).tolist())
            n_knots = sum(int(np.minimum(np.diff(each, prepend=-np.inf), 2 * RADIUS).sum()) for each in starts)
            hint = "bandwidth is not far too small, and that y holds classes"
            check_size(len(self.class_weights) * n_knots, "classes x knots", hint)


def _silverman(histograms: Histograms, j: int, row: float) -> float:
    """0.9 min(sd, IQR / 1.34) n^(-1/5). Where ties fill the middle half, the deviation alone counts."""
    lows, highs, counts = histograms.bins(j)
    knots, shares = histograms.knots(j) - lows[0], counts.sum(axis=1) / counts.sum()
    deviation = float(shares @ (knots - shares @ knots) ** 2) ** 0.5
    edges, ranks = (
        np.column_stack([lows, np.nextafter(highs, -np.inf)]).ravel(),
        np.repeat(np.r_[0, shares.cumsum()], 2),
    )
    lower, upper = np.interp([0.25, 0.75], ranks[1:-1], edges - lows[0])
    spread = min(deviation, (upper - lower) / (2 * NormalDist().inv_cdf(0.75)) or np.inf)
    return 0.9 * spread * max(float(counts.sum()) / row, 1) ** -0.2
