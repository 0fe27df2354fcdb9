"""The family of KernelNB and of "kernel" columns: a kernel density for each class, tabulated from a histogram.

By default it is smoothed on the scale of ranks, by src/loops/densities.pxi. A stated bandwidth is one width in the
column's own units.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_length, check_size
from .._runtime.dispatch import compiled
from .._statistics.histograms import Histograms, check_histograms
from .._storage.state import State
from .._terms.base import Live, Term
from .._terms.lookup import KnotLookup
from .base import Family, lazy, should_skip_missing
from .given import StoredDensities

MOST_SLICES = 8  # A bin is cut into at most this many slices, so that each is narrower than half a stated bandwidth.
STEPS = compiled.KNOT_STEPS  # A stated bandwidth spans this many evenly spaced knots.
RADIUS = STEPS * compiled.KERNEL_REACH  # A kernel reaches this many knots to each side.
# Evenly spaced knots are used while either limit below holds. Beyond both, the bandwidth is narrower than the bins,
# whose middles then serve as well.
KNOTS_PER_BIN = 8  # A column has at most this many knots for each bin.
SMALL_TABLE = 2**22  # The whole table has at most this many numbers, which take 32 MB.
TAIL_AREA = 0.947  # This is the area beyond an outermost knot, over the area of the interval beside it.
TINY = np.finfo(float).tiny


class Curve(NamedTuple):
    """One column's log densities at its knots. `KnotLookup` explains the fields. A column with one bin has no knots."""

    origin: float
    step: float
    knots: Array
    logs: Array  # Knots x classes.
    masses: Array
    per_interval: bool


class Slices(NamedTuple):
    """A column's bins, each cut into equal slices, on a scale whose unit is the step between two knots."""

    origin: float
    places: Array  # The middle of each slice.
    sizes: Array  # Each bin's number of slices.

    def knots(self) -> Array:
        """Return the whole numbers that lie within a kernel's reach of some slice."""
        return np.unique(np.unique(np.floor(self.places))[:, None] + np.arange(1 - RADIUS, RADIUS + 1))


class KernelDensity(Family[Histograms]):
    """The family of kernel columns."""

    name = "kernel"
    statistics_type = Histograms

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Histograms | None) -> Histograms:
        return Histograms.from_batch(batch, should_skip_missing(settings), n_jobs, known)

    @classmethod
    def measure_again(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Histograms) -> Histograms:
        return known.recount(batch, n_jobs)

    def build_terms(self) -> list[Term]:
        """Return one lookup that holds every column's curve."""
        self.background.priors.check_total_weight()
        if self.stored_table is not None:
            return [KnotLookup.restore(self.stored_table, self.columns, len(self.class_weights))]
        curves = [self.smooth(j) for j in range(len(self.columns))]
        origins, steps, knots, logs, masses, per_interval = zip(*curves, strict=True)
        term = KnotLookup(
            columns=self.columns,
            tables=logs,
            knots=knots,
            origins=np.array(origins),
            steps=np.array(steps),
            per_interval=np.array(per_interval),
            masses=masses,
        )
        return [term]

    def smooth(self, j: int) -> Curve:
        """Return the curve of its column j."""
        histograms, table = self.statistics, self.statistics.table
        own = slice(table.starts[j], table.starts[j + 1])
        middles = self.middles[own]
        if not self.varies[j]:
            return Curve(middles[:1].sum(), 1.0, middles[:0], table.counts[:0], middles[:0], self.stated is None)
        if self.stated is None:
            log_ratios = compiled.smooth_by_rank(table, j, histograms.per_weight)
        elif (slices := self.slices[j]) is not None:
            return _smooth_on_even_knots(slices, histograms.effective_rows(j), self.stated[j])
        else:
            widths = table.highs[own] - table.lows[own]
            log_ratios = _smooth_at_middles(middles, widths, histograms.effective_rows(j), self.stated[j])
        return Curve(0.0, 1.0, middles, log_ratios, self.masses[own], True)

    @lazy
    def middles(self) -> Array:
        """Return the middle of every bin, column after column."""
        table = self.statistics.table
        return (table.lows + np.nextafter(table.highs, -np.inf)) / 2

    @lazy
    def masses(self) -> Array:
        """Return the share of its column's density that lies from each bin's middle to the next, for every bin."""
        table = self.statistics.table
        rows = np.einsum("bk,k->b", table.counts, self.statistics.per_weight)
        shares = rows / table.repeat_for_bins(np.maximum(table.sum_by_column(rows), TINY))
        firsts, lasts = table.starts[:-1][self.varies], table.starts[1:][self.varies] - 1
        following = np.roll(shares, -1)
        following[lasts] = 0
        masses = np.maximum(shares + following, TINY)
        areas = table.sum_by_column(masses)
        areas[self.varies] += TAIL_AREA * (masses[firsts] + masses[lasts - 1]) - masses[lasts]
        return masses / table.repeat_for_bins(areas)

    @lazy
    def stated(self) -> Array | None:
        """Return each column's bandwidth, or None if the user stated none."""
        stated = self.settings.get("bandwidth")
        return None if stated is None else np.maximum(stated, np.full(len(self.columns), STEPS * TINY))

    @lazy
    def stored_table(self) -> State | None:
        """Return the curves if they were stored with the model and do not follow from its bins, or else None."""
        given = self.background.given
        return given.curves if isinstance(given, StoredDensities) else None

    @lazy
    def slices(self) -> list[Slices | None]:
        """Return each column's slices for a stated bandwidth, or None where it does not get evenly spaced knots."""
        assert self.stated is not None
        few = SMALL_TABLE // (len(self.columns) * len(self.class_weights)) if self.background.given is None else np.inf
        found: list[Slices | None] = [None] * len(self.columns)
        for j in np.flatnonzero(self.varies).tolist():
            lows, highs, _ = self.statistics.bins(j)
            slices = _slice_bins(self.statistics.knots(j), highs - lows, self.stated[j])
            if len(slices.knots()) <= max(KNOTS_PER_BIN * len(lows), few):
                found[j] = slices
        return found

    @lazy
    def varies(self) -> Array:
        """Return, for each column, whether it has rows and more than one bin."""
        return (self.statistics.table.sizes > 1) & self.statistics.observed().any(axis=0)

    @lazy
    def bandwidths(self) -> Array:
        """Return each column's bandwidth in its own units: 0 if it is constant, and Silverman's if none was stated."""
        self.background.priors.check_total_weight()
        if self.stored_table is not None:
            return self.stored_table.floats("bandwidths", (len(self.columns),))
        if self.stated is not None:
            return self.stated * self.varies
        return np.array([_silverman(self.statistics, j) if varies else 0.0 for j, varies in enumerate(self.varies)])

    @property
    def can_be_live(self) -> bool:
        return self.stated is None and self.background.given is None

    def live_terms(self) -> list[Term]:
        return [Live(columns=self.columns, form=compiled.LiveDensities, statistics=self.statistics)]

    @classmethod
    def check_size(cls, n_classes: int, n_features: int) -> None:
        check_histograms(n_classes, n_features)

    def check_stored_table(self, table: State) -> None:
        """Raise a ValueError if the stored curves or bandwidths cannot be read."""
        self.build_terms()
        table.floats("bandwidths", (len(self.columns),))

    def check(self) -> None:
        """Raise a ValueError for bandwidths of the wrong length, a damaged stored table, or too many knots."""
        check_length("bandwidth", self.settings.get("bandwidth"), len(self.columns), "feature")
        if self.stored_table is not None:
            self.check_stored_table(self.stored_table)
        elif self.stated is not None:
            n_knots = sum(len(slices.knots()) for slices in self.slices if slices is not None)
            check_size(len(self.class_weights) * n_knots, "classes x knots")


def _slice_bins(middles: Array, widths: Array, bandwidth: float) -> Slices:
    """Cut each bin into slices that are narrow beside the bandwidth."""
    origin = middles[len(middles) // 2]
    with np.errstate(over="ignore"):
        sizes = np.clip(np.ceil(2 * widths / bandwidth), 1, MOST_SLICES).astype(int)
        from_middle = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - (sizes + 1) / 2, sizes)
        offsets = np.repeat(middles - origin, sizes) + from_middle * np.repeat(widths / sizes, sizes)
        places = np.clip(offsets / (bandwidth / STEPS), -compiled.FURTHEST_KNOT, compiled.FURTHEST_KNOT)
        return Slices(origin, places, sizes)


def _smooth_on_even_knots(slices: Slices, rows: Array, bandwidth: float) -> Curve:
    """Spread each slice over the two nearest knots, then convolve. Empty stretches have no knots."""
    knots, below = slices.knots(), np.floor(slices.places)
    at, fractions = np.searchsorted(knots, below) + RADIUS, (slices.places - below)[:, None]
    sliced = np.repeat(rows / slices.sizes[:, None], slices.sizes, axis=0)
    mass = np.zeros((len(knots) + 2 * RADIUS, rows.shape[1]))
    np.add.at(mass, at, sliced * (1 - fractions))
    np.add.at(mass, at + 1, sliced * fractions)
    kernel = np.exp(-((np.arange(-RADIUS, RADIUS + 1) / STEPS) ** 2) / 2)
    smoothed = np.lib.stride_tricks.sliding_window_view(mass, len(kernel), axis=0) @ (kernel * STEPS / kernel.sum())
    logs = _log_densities(smoothed, rows) - np.log(bandwidth)
    return Curve(slices.origin, bandwidth / STEPS, knots, logs, np.ones(len(knots)), False)


def _smooth_at_middles(middles: Array, widths: Array, rows: Array, bandwidth: float) -> Array:
    """Return bins x classes: the log of each class's density at a bin's middle, over that of all classes.

    A bin's kernel also has the variance of rows that lie evenly in it.
    """
    deviations = np.hypot(bandwidth, widths / 12**0.5)
    with np.errstate(over="ignore"):
        logs = -(((middles[:, None] - middles) / deviations) ** 2) / 2 - np.log(deviations)
    smoothed = np.exp(logs - logs.max(axis=1, keepdims=True)) @ rows
    smoothed *= rows.sum() / np.maximum(smoothed.sum(axis=1, keepdims=True), TINY)
    return _log_densities(smoothed, rows)


def _log_densities(smoothed: Array, rows: Array) -> Array:
    """Return knots x classes from the smoothed rows, which it overwrites.

    Each class gets one more row, spread as all are together, so that no one column is a veto.
    """
    smoothed += smoothed.sum(axis=1, keepdims=True) / rows.sum()
    smoothed /= rows.sum(axis=0) + 1
    return np.log(np.maximum(smoothed, TINY, out=smoothed), out=smoothed)


def _silverman(histograms: Histograms, j: int) -> float:
    """Return 0.9 min(sd, IQR / 1.34) n^(-1/5). Where ties fill the middle half, the deviation alone counts."""
    (lows, highs, _), rows = histograms.bins(j), histograms.effective_rows(j).sum(axis=1)
    middles, shares = histograms.knots(j) - lows[0], rows / rows.sum()
    deviation = float(shares @ (middles - shares @ middles) ** 2) ** 0.5
    edges = np.column_stack([lows, np.nextafter(highs, -np.inf)]).ravel()
    ranks = np.repeat(np.r_[0, shares.cumsum()], 2)[1:-1]
    lower, upper = np.interp([0.25, 0.75], ranks, edges - lows[0])
    spread = min(deviation, (upper - lower) / (2 * NormalDist().inv_cdf(0.75)) or np.inf)
    return 0.9 * spread * max(float(rows.sum()), 1) ** -0.2
