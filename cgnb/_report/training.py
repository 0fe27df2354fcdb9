"""What a model remembers of a column, in one of three forms. Each is compared with a sample of X, and drawn beside it.

A sample is in ascending order, and has at least one value and no gap.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .._terms.transforms import IDENTITY, Transform
from .changes import MATTERS, STANDARD_ERRORS, Change, change, percent

COMPARED_LEVELS = 30  # the commonest; the others are compared as one
DRAWN_LEVELS = 7
DRAWN_BARS = 24  # at most
TAIL = 0.01  # of the values on either side, which the outermost bars take in
SPREAD_MATTERS = 1.5  # times wider or narrower


class Distribution(NamedTuple):
    """The shares of a column's values in training and in X: of some `levels`, or else between `edges`."""

    training: Array
    now: Array
    levels: list[str] | None = None
    edges: Array | None = None


class LevelCounts(NamedTuple):
    """In a sample, a level is its code, and an unseen one has a code beyond these."""

    levels: Sequence[object]
    counts: Array  # levels x classes
    transform: Transform = IDENTITY

    def totals(self, sample: Array, most: int) -> tuple[list[str], Array, Array]:
        """The commonest levels and then the rest as one, with their rows in training and in the sample."""
        before = self.counts.sum(axis=1)
        codes = np.minimum(self.transform.apply(sample), len(before)).clip(0).astype(np.intp)
        now = np.bincount(codes, minlength=len(before) + 1)[:-1]
        if len(before) <= most:
            return list(map(str, self.levels)), before, now
        kept = np.argsort(-before, kind="stable")[: most - 1]
        names = [*(str(self.levels[code]) for code in kept), f"({len(before) - len(kept):,} others)"]
        before, now = (np.append(rows[kept], max(rows.sum() - rows[kept].sum(), 0)) for rows in (before, now))
        return names, before, now

    def drift(self, sample: Array) -> Change | None:
        """Among the known levels: of any one, or of all those that grew, which gives chance more room."""
        names, before, now = self.totals(sample, COMPARED_LEVELS)
        n_before, n_now = before.sum(), now.sum()
        if not n_now:
            return None
        before, now = before / n_before, now / n_now
        grew, errors = now > before, STANDARD_ERRORS + len(names) ** 0.5
        together = change(min(before[grew].sum(), 1), n_before, min(now[grew].sum(), 1), n_now, errors)
        if not (size := max(together, change(before, n_before, now, n_now).max())):
            return None
        most = np.argmax(np.abs(now - before))
        words = f"{shown(names[most])} is {percent(now[most])} of its values, against {percent(before[most])}"
        return Change(float(size), f"{words} in training")

    def beside(self, sample: Array) -> Distribution:
        names, before, now = self.totals(sample, DRAWN_LEVELS)
        if unseen := len(sample) - now.sum():
            names, before, now = [*names, "(unseen)"], np.append(before, 0), np.append(now, unseen)
        return Distribution(before / before.sum(), now / now.sum(), names)


class Histogram(NamedTuple):
    cuts: Array  # ascending
    counts: Array  # for each class, from one cut up to the next

    @classmethod
    def of(cls, lows: Array, highs: Array, counts: Array) -> Histogram:
        """From bins that do not overlap, and may have room between them."""
        cuts = np.union1d(lows, highs)
        spread = np.zeros((max(len(cuts) - 1, 0), counts.shape[1]))
        spread[cuts.searchsorted(lows)] = counts
        return cls(cuts, spread)

    @property
    def below(self) -> Array:
        """The share of the values below each cut."""
        rows = np.append(0, self.counts.sum(axis=1).cumsum())
        return rows / rows[-1]

    def drift(self, sample: Array) -> Change | None:
        """Of the share below any cut. A bin with most of the rows, such as zero's, must not hide the others."""
        before, now = self.counts.sum(axis=1), np.diff(sample.searchsorted(self.cuts), prepend=0, append=len(sample))
        before = np.concatenate([[0], before, [0]])
        commonest = np.argmax(before)
        if (moved := self.moved(before, now, "its values")) or before[commonest] < before.sum() / 2:
            return moved
        before[commonest] = now[commonest] = 0
        return self.moved(before, now, "its values apart from the commonest") if before.any() and now.any() else None

    def moved(self, before: Array, now: Array, what: str) -> Change | None:
        """From the rows before, between and after the cuts."""
        before, now = before.cumsum(), now.cumsum()
        (before, n_before), (now, n_now) = ((rows[:-1] / rows[-1], rows[-1]) for rows in (before, now))
        if not (sizes := change(before, n_before, now, n_now)).any():
            return None
        most = np.argmax(np.abs(now - before) * (sizes > 0))
        cut, last = self.cuts[most], self.cuts[most - 1]
        bound = f"at most {last:,.6g}" if np.nextafter(last, np.inf) == cut else f"below {cut:,.6g}"
        words = f"{percent(now[most])} of {what} are {bound}, against {percent(before[most])}"
        return Change(sizes.max(), f"{words} in training")

    def beside(self, sample: Array) -> Distribution:
        """The sample is blurred as training was, by counting it in the same bins."""
        below = self.below
        low, high = np.interp([TAIL, 1 - TAIL], below, self.cuts)
        edges = round_edges(low, high, sample)
        cuts = np.concatenate([edges[edges < self.cuts[0]], self.cuts, edges[edges > self.cuts[-1]]])
        now = np.interp(edges, cuts, sample.searchsorted(cuts) / len(sample))
        return Distribution(between(np.interp(edges, self.cuts, below)), between(now), edges=edges)


class ClassMoments(NamedTuple):
    """Of the classes that have values, after a transform. A count model has no variances."""

    rows: Array
    means: Array
    variances: Array | None
    transform: Transform = IDENTITY

    def overall(self) -> tuple[float, float]:
        """The mean, and the variance of all the values, or without variances that of the class means."""
        shares, offsets = self.rows / self.rows.sum(), self.means - self.means[0]
        middle = shares @ offsets
        within = 0 if self.variances is None else self.variances
        return float(self.means[0] + middle), float(shares @ (within + (offsets - middle) ** 2))

    def drift(self, sample: Array) -> Change | None:
        """Of the mean or the spread. The shape is unknown, and may have far heavier tails than a sample shows."""
        values, (mean, variance) = self.transform.apply(sample), self.overall()
        n_before, n_now, offsets = float(self.rows.sum()), len(values), values - mean
        shift = float(offsets.mean())
        squares = np.square(offsets - shift)
        variance_now, chance = float(squares.mean()), 1 / n_before + 1 / n_now
        if self.variances is None:  # as large as in the sample, and at least that of Poisson counts
            variance = max(variance_now, mean)
        of = "" if self.transform.name == "identity" else f" after the {self.transform.name} transform"
        narrower, wider = sorted([variance**0.5, variance_now**0.5])
        error = max(variance * chance, variance / n_before + variance_now / n_now) ** 0.5
        rounding = 1e-6 * abs(mean) * (not narrower)  # a constant may have passed through float32
        if abs(shift) > max(MATTERS * narrower, STANDARD_ERRORS * error, rounding):
            words = f"its mean{of} is {mean + shift:,.6g}, against {mean:,.6g} in training"
            return Change(min(abs(shift) / (narrower or abs(shift)), math.pi), words)
        if not narrower or self.variances is None:
            return None
        kurtosis = float(np.square(squares / variance_now).mean())
        error = (max(kurtosis - 1, 2) * chance) ** 0.5  # twice the standard error of the deviation's logarithm
        caution = 2 if variance_now < variance else 1  # training may have had outliers that the sample lacks
        if math.log(wider / narrower) > caution * max(math.log(SPREAD_MATTERS), STANDARD_ERRORS * error):
            words = f"its deviation{of} is {variance_now**0.5:,.4g}, against {variance**0.5:,.4g} in training"
            return Change(1 - narrower / wider, words)
        return None

    def beside(self, sample: Array) -> Distribution | None:
        """Training is drawn as a normal curve for each class."""
        if self.variances is None:
            return None
        mean, variance = self.overall()
        ends = self.transform.invert(mean + np.array([-2, 2]) * variance**0.5)
        low, high = np.where(np.isfinite(ends), ends, sample[0])
        edges = round_edges(low, high, sample)
        inside = self.transform.allows(edges)
        offsets = np.full((len(edges), len(self.means)), -np.inf)
        offsets[inside] = self.transform.apply(edges[inside])[:, None] - self.means
        deviations = np.where(offsets > 0, np.inf, -np.inf)
        np.divide(offsets, np.sqrt(self.variances), out=deviations, where=self.variances > 0)
        below = np.interp(deviations, DEVIATIONS, NORMAL_SHARES) @ (self.rows / self.rows.sum())
        return Distribution(between(below), between(sample.searchsorted(edges) / len(sample)), edges=edges)


DEVIATIONS = np.linspace(-4, 4, 129)
NORMAL_SHARES = np.array([math.erfc(-z / 2**0.5) / 2 for z in DEVIATIONS])  # below each


def round_edges(low: float, high: float, sample: Array) -> Array:
    """Evenly spaced round numbers, which span that range and all but the sample's tails."""
    tail = int(TAIL * len(sample))
    low, high = min(low, sample[tail]), max(high, sample[-1 - tail])
    least_step = max(high / (DRAWN_BARS - 2) - low / (DRAWN_BARS - 2), 1e-12 * abs(high), 1e-300)
    if low == high or (least_step < 1 and not (sample[:: 1 + len(sample) // 64] % 1).any()):
        least_step = max(least_step, 1)
    unit = 10.0 ** math.floor(math.log10(least_step))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= least_step)
    return step * np.arange(math.floor(low / step), math.floor(high / step) + 2)


def between(below: Array) -> Array:
    """From the share below each edge to the share in each bar. The outermost bars take in what lies beyond."""
    below[0], below[-1] = 0, 1
    return below[1:] - below[:-1]


class Learned(NamedTuple):
    """One column of a model."""

    name: str
    kind: str
    evidence: float | None  # its share of it, unless the model does not score columns apart
    gaps: Array | None  # each class's rows that lacked it, if that is known
    values: LevelCounts | Histogram | ClassMoments | None
    compared: bool = True  # False if its values are bound to move on, as dates are
