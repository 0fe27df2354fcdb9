"""What a model remembers of a column's values: a table of categories, a histogram, or each class's moments.

Each form can `compare` itself with a sample of X, and `draw` itself beside it. A sample is in ascending order, and has
at least one value and no missing ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .._terms.transforms import IDENTITY, Transform
from .changes import MIN_EFFECT, STANDARD_ERRORS, Change, has_changed, percent

COMPARED_CATEGORIES = 30  # The commonest are compared one by one, and the others as one.
DRAWN_CATEGORIES = 7  # This many fit a card of the page.
DRAWN_BARS = 24  # So do this many bars.
TAIL_SHARE = 0.01  # The outermost bar on each side takes in this share of the values.
MIN_SPREAD_FACTOR = 1.5  # A deviation must grow or shrink by this factor.
# A tail counts as beyond training's range if its share of X is this many times its share of any class in training. So
# one outlier in training does not widen the range, and yet a tail that had a thousandth of some class is within it.
BEYOND_RANGE_FACTOR = 1000
# This is that factor over a bound from the moments alone. It is smaller, since real tails lie far below the bound.
BEYOND_BOUND_FACTOR = 10
FLOAT32_ROUNDING = 1e-6  # A constant that passed through float32 moves by less than this share of itself.

DEVIATIONS = np.linspace(-4, 4, 129)
NORMAL_SHARES = np.array([math.erfc(-z / 2**0.5) / 2 for z in DEVIATIONS])  # A normal has this share below each.


class Distribution(NamedTuple):
    """The shares of a column's values in training and in X: of the categories in `levels`, or else between `edges`."""

    training: Array
    now: Array
    levels: list[str] | None = None
    edges: Array | None = None


class CategoryTable(NamedTuple):
    """Each class's rows in each category. In a sample, a category is its code, and an unseen one has a higher code."""

    categories: Sequence[object]
    counts: Array  # It has the shape (categories, classes).
    transform: Transform = IDENTITY

    def count_commonest(self, sample: Array, limit: int) -> tuple[list[str], Array, Array]:
        """Return up to `limit` names, with their rows in training and in the sample. The last may pool the rarest."""
        before = self.counts.sum(axis=1)
        codes = np.minimum(self.transform.apply(sample), len(before)).clip(0).astype(np.intp)
        now = np.bincount(codes, minlength=len(before) + 1)[:-1]
        if len(before) <= limit:
            return list(map(str, self.categories)), before, now
        kept = np.argsort(-before, kind="stable")[: limit - 1]
        names = [*(str(self.categories[code]) for code in kept), f"({len(before) - len(kept):,} others)"]
        before, now = (np.append(rows[kept], max(rows.sum() - rows[kept].sum(), 0)) for rows in (before, now))
        return names, before, now

    def compare(self, sample: Array) -> list[Change | None]:
        """Return the change in the shares of the known categories.

        Each is tested alone, and those that grew are tested together. Since that set is chosen from the sample, its
        test needs more standard errors.
        """
        names, before, now = self.count_commonest(sample, COMPARED_CATEGORIES)
        n_before, n_now = before.sum(), now.sum()
        if not n_now:
            return []
        before, now = before / n_before, now / n_now
        grew, errors = now > before, STANDARD_ERRORS + len(names) ** 0.5
        together = has_changed(min(before[grew].sum(), 1), n_before, min(now[grew].sum(), 1), n_now, errors)
        if not (together or has_changed(before, n_before, now, n_now).any()):
            return []
        worst = np.argmax(np.abs(now - before))
        words = f"{shown(names[worst])} is {percent(now[worst])} of its values, against {percent(before[worst])}"
        return [Change(float((now - before)[grew].sum()), f"{words} in training")]

    def draw(self, sample: Array) -> Distribution:
        """Return the shares of the commonest categories, and of the unseen ones."""
        names, before, now = self.count_commonest(sample, DRAWN_CATEGORIES)
        if unseen := len(sample) - now.sum():
            names, before, now = [*names, "(unseen)"], np.append(before, 0), np.append(now, unseen)
        return Distribution(before / before.sum(), now / now.sum(), names)


class Histogram(NamedTuple):
    """Each class's rows between ascending cuts."""

    cuts: Array  # These ascend.
    counts: Array  # These are each class's rows from one cut up to the next, of the shape (cuts - 1, classes).

    @classmethod
    def from_bins(cls, lows: Array, highs: Array, counts: Array) -> Histogram:
        """Return the histogram of bins that do not overlap, and may have room between them."""
        cuts = np.union1d(lows, highs)
        spread = np.zeros((max(len(cuts) - 1, 0), counts.shape[1]))
        spread[cuts.searchsorted(lows)] = counts
        return cls(cuts, spread)

    @property
    def below(self) -> Array:
        """The share of the values below each cut."""
        rows = np.append(0, self.counts.sum(axis=1).cumsum())
        return rows / rows[-1]

    def compare(self, sample: Array) -> list[Change | None]:
        """Return the changes in the share beyond training's range, and in the share below any cut."""
        before = np.concatenate([[0], self.counts.sum(axis=1), [0]])
        now = np.diff(sample.searchsorted(self.cuts), prepend=0, append=len(sample))
        beyond, shift = self.find_beyond_range(now), self.find_shift(before, now, "its values")
        commonest = np.argmax(before)
        if not shift and before[commonest] >= before.sum() / 2:  # One bin, such as zero's, must not hide the others.
            n_values = now.sum()
            before[commonest] = now[commonest] = 0
            if before.any() and now.any():
                shift = self.find_shift(before, now, "its values apart from the commonest")
                shift = shift and shift._replace(size=shift.size * now.sum() / n_values)
        return [beyond, shift]

    def find_beyond_range(self, now: Array) -> Change | None:
        """Return the share beyond training's range, given the sample's rows before, between and after the cuts."""
        counts, class_rows = np.pad(self.counts, [(1, 1), (0, 0)]), self.counts.sum(axis=0)
        n_before, n_now = class_rows.sum(), now.sum()
        n_beyond = n_expected = 0
        for direction in 1, -1:  # The lower tail comes first, and then the upper.
            tails_before = counts[::direction].cumsum(axis=0)
            tail_now = now[::direction].cumsum()
            heaviest_tail = (tails_before / np.where(class_rows > 0, class_rows, 1)).max(axis=1)
            last = np.flatnonzero(tail_now / n_now >= BEYOND_RANGE_FACTOR * heaviest_tail)[-1]
            n_beyond += tail_now[last]
            n_expected += tails_before[last].sum() + 1  # One row in n + 1 lies beyond all of n others by chance.
        share, expected = n_beyond / n_now, n_expected / (n_before + 2)
        if share < expected or not has_changed(expected, n_before, share, n_now):
            return None
        return Change(share, f"{percent(share)} of its values lie beyond the range of training", severe=True)

    def find_shift(self, before: Array, now: Array, what: str) -> Change | None:
        """Return the largest change in the share below a cut, given the rows before, between and after the cuts."""
        rows_before, rows_now = before.cumsum(), now.cumsum()
        n_before, n_now = rows_before[-1], rows_now[-1]
        before, now = rows_before[:-1] / n_before, rows_now[:-1] / n_now  # These are the shares below each cut.
        sizes = np.abs(now - before) * has_changed(before, n_before, now, n_now)
        if not sizes.any():
            return None
        worst = np.argmax(sizes)
        cut, last = self.cuts[worst], self.cuts[worst - 1]
        bound = f"at most {last:,.6g}" if np.nextafter(last, np.inf) == cut else f"below {cut:,.6g}"
        words = f"{percent(now[worst])} of {what} are {bound}, against {percent(before[worst])}"
        return Change(sizes[worst], f"{words} in training")

    def draw(self, sample: Array) -> Distribution:
        """Return the shares in even bars. The sample is blurred as training was, by counting it in the same bins."""
        below = self.below
        low, high = np.interp([TAIL_SHARE, 1 - TAIL_SHARE], below, self.cuts)
        edges = choose_edges(low, high, sample)
        cuts = np.concatenate([edges[edges < self.cuts[0]], self.cuts, edges[edges > self.cuts[-1]]])
        now = np.interp(edges, cuts, sample.searchsorted(cuts) / len(sample))
        return Distribution(split_into_bars(np.interp(edges, self.cuts, below)), split_into_bars(now), edges=edges)


class ClassMoments(NamedTuple):
    """The rows, means and variances of the classes that have values, after a transform. Count models lack variances."""

    rows: Array
    means: Array
    variances: Array | None
    transform: Transform = IDENTITY

    def pool_classes(self) -> tuple[float, float]:
        """Return the mean and the variance of all the values. A count model has that of its class means."""
        shares, offsets = self.rows / self.rows.sum(), self.means - self.means[0]
        middle = shares @ offsets
        within = 0 if self.variances is None else self.variances
        return float(self.means[0] + middle), float(shares @ (within + (offsets - middle) ** 2))

    def compare(self, sample: Array) -> list[Change | None]:
        """Return the changes in the share beyond training's range, and in the mean or the spread."""
        values = self.transform.apply(sample)
        return [self.find_beyond_range(values), self.find_shift(values)]

    def find_beyond_range(self, values: Array) -> Change | None:
        """Return the share of the values that lie much further out than the moments allow training's to have lain.

        By Chebyshev's inequality, at most 1 / z^2 of training, or of a class, lay z deviations from its mean. Without
        variances, by Markov's, at most 1 / t of a class's counts were t times its mean. A count of 1 is never far.
        """
        largest_bound = 1 / BEYOND_BOUND_FACTOR
        with np.errstate(all="ignore"):
            if self.variances is None:
                bounds = max(self.means.max(), 1) / values[values > 0]
            else:
                far, bounds = values, np.zeros(len(values))
                for mean, variance in self.pool_classes(), *zip(self.means, self.variances, strict=True):
                    bounds = np.maximum(bounds, (variance or (FLOAT32_ROUNDING * mean) ** 2) / np.square(far - mean))
                    far, bounds = far[bounds <= largest_bound], bounds[bounds <= largest_bound]
                    if not len(far):
                        return None
        bounds = np.sort(bounds[bounds <= largest_bound])
        shares = np.arange(1, len(bounds) + 1) / len(values)  # This share of the values is at least as far out.
        is_beyond = shares >= BEYOND_BOUND_FACTOR * bounds
        is_beyond &= has_changed(bounds, float(self.rows.sum()), shares, len(values))
        if not is_beyond.any():
            return None
        share = shares[is_beyond][-1]
        return Change(share, f"{percent(share)} of its values lie far beyond those of training", severe=True)

    def find_shift(self, values: Array) -> Change | None:
        """Return the change in the mean, or else in the spread. The tails may be far heavier than a sample shows."""
        mean, variance = self.pool_classes()
        n_before, n_now = float(self.rows.sum()), len(values)
        offsets = values - mean
        shift = float(offsets.mean())
        squares = np.square(offsets - shift)
        variance_now = float(squares.mean())
        chance = 1 / n_before + 1 / n_now  # Times a variance, this is the variance of the difference of two means.
        if self.variances is None:  # The sample's variance stands in, and is at least that of Poisson counts.
            variance = max(variance_now, mean)
        after = "" if self.transform.name == "identity" else f" after the {self.transform.name} transform"
        narrower, wider = sorted([variance**0.5, variance_now**0.5])
        error = max(variance * chance, variance / n_before + variance_now / n_now) ** 0.5
        rounding = 0 if narrower else FLOAT32_ROUNDING * abs(mean)
        if abs(shift) > max(MIN_EFFECT * narrower, STANDARD_ERRORS * error, rounding):
            # The size is the share by which two normal curves with these moments lie apart.
            size = math.erf(abs(shift) / (narrower + wider) / 2**0.5) if wider else 1.0
            return Change(size, f"its mean{after} is {mean + shift:,.6g}, against {mean:,.6g} in training")
        if not narrower or self.variances is None:
            return None
        kurtosis = float(np.square(squares / variance_now).mean())
        error = (max(kurtosis - 1, 2) * chance) ** 0.5  # This is twice the standard error of the deviation's logarithm.
        caution = 2 if variance_now < variance else 1  # Training may have had outliers that the sample lacks.
        if math.log(wider / narrower) > caution * max(math.log(MIN_SPREAD_FACTOR), STANDARD_ERRORS * error):
            words = f"its deviation{after} is {variance_now**0.5:,.4g}, against {variance**0.5:,.4g} in training"
            return Change((wider - narrower) / (wider + narrower), words)
        return None

    def draw(self, sample: Array) -> Distribution | None:
        """Return the shares in even bars. Training is drawn as a normal curve for each class."""
        if self.variances is None:
            return None
        mean, variance = self.pool_classes()
        ends = self.transform.invert(mean + np.array([-2, 2]) * variance**0.5)
        low, high = np.where(np.isfinite(ends), ends, sample[0])
        edges = choose_edges(low, high, sample)
        inside = self.transform.allows(edges)
        offsets = np.full((len(edges), len(self.means)), -np.inf)
        offsets[inside] = self.transform.apply(edges[inside])[:, None] - self.means
        deviations = np.where(offsets > 0, np.inf, -np.inf)
        np.divide(offsets, np.sqrt(self.variances), out=deviations, where=self.variances > 0)
        below = np.interp(deviations, DEVIATIONS, NORMAL_SHARES) @ (self.rows / self.rows.sum())
        return Distribution(
            split_into_bars(below), split_into_bars(sample.searchsorted(edges) / len(sample)), edges=edges
        )


def choose_edges(low: float, high: float, sample: Array) -> Array:
    """Return evenly spaced round numbers that span that range, and all of the sample but its tails."""
    tail = int(TAIL_SHARE * len(sample))
    low, high = min(low, sample[tail]), max(high, sample[-1 - tail])
    least_step = max(high / (DRAWN_BARS - 2) - low / (DRAWN_BARS - 2), 1e-12 * abs(high), 1e-300)
    if low == high or (least_step < 1 and not (sample[:: 1 + len(sample) // 64] % 1).any()):
        least_step = max(least_step, 1)
    unit = 10.0 ** math.floor(math.log10(least_step))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= least_step)
    return step * np.arange(math.floor(low / step), math.floor(high / step) + 2)


def split_into_bars(below: Array) -> Array:
    """Turn the share below each edge into the share in each bar. The outermost bars take in what lies beyond."""
    below[0], below[-1] = 0, 1
    return below[1:] - below[:-1]


class KnownWords(NamedTuple):
    """The words of a column of free text."""

    keys: Array  # These are their hashes, in ascending order.
    totals: Array  # These say how often training saw each.

    def are_unseen(self, keys: Array) -> Array:
        """Return whether each of those words is new."""
        return self.keys.take(self.keys.searchsorted(keys), mode="clip") != keys


class TrainingColumn(NamedTuple):
    """All that a model remembers of one column."""

    name: str
    kind: str
    evidence: float | None  # This is its share of the evidence, unless the model does not score columns apart.
    missing: Array | None  # These are each class's rows that lacked a value, if that is known.
    values: CategoryTable | Histogram | ClassMoments | None
    words: KnownWords | None
    is_compared: bool  # This is False if its values are bound to move on, as those of dates and clocks are.
