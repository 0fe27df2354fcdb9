"""Converts a stored model of format 1 or 2 to format 3.

Most of it renames and splits arrays. The second half repeats how those formats smoothed a kernel density, so that an
old model gives its old answers. The numbers there are the ones that those releases used, and must never change.
"""

from __future__ import annotations

import math
import sys
from statistics import NormalDist
from types import SimpleNamespace

import numpy as np

from .._data.categories import Categories
from .._data.checks import Array, check_number, check_size
from .._runtime.dispatch import compiled
from .state import State

# In formats 1 and 2, each section of a mixed model covered all its columns. For each kind, this maps an old section to
# the new one that takes the columns of that kind.
OLD_SECTIONS = {
    "gaussian": {"moments": "gaussian"},
    "lognormal": {"moments": "lognormal"},
    "poisson": {"moments": "poisson"},
    "boxcox": {"moments": "boxcox.moments"},
    "gamma": {"moments": "gamma.logs", "second_moments": "gamma.values"},
    "kernel": {"histograms": "kernel"},
    "bernoulli": {"categories": "bernoulli"},
    "categorical": {"categories": "categorical"},
}


def to_format_3(old: State) -> State:
    """Return a state of format 1 or 2 as one of format 3 that gives the same answers.

    A fault in it is a ValueError, here or when it is read.
    """
    state = State({"targets": [], "overlays": {}, "typical_weight": 1.0, **old.header, "format": 3}, dict(old.arrays))
    estimator = state.value("estimator", str)
    _migrate_rounding(state)
    if estimator == "GaussianNBCV":
        _migrate_search(state)
    elif estimator == "KernelNB":
        _migrate_histograms(state)
        _migrate_densities(state, state)
    elif estimator in ("MixedNB", "WeightedNB"):
        _migrate_histograms(state.section("histograms"))
        _migrate_table(state)
        if state.has("kernel.centres"):
            _migrate_densities(state, state.section("kernel"))
    if estimator == "WeightedNB":
        _migrate_weights(state)
    return state


def _migrate_rounding(state: State) -> None:
    """Rename format 2's "fine" to "rounding". For counts it had a peak for each, and now each class has one."""
    for name in [name for name in state.arrays if name.rpartition(".")[2] == "fine"]:
        state.put(name.removesuffix("fine") + "rounding", state.array(name))
    if state.has("counts") and state.has("fine"):
        state.put("rounding", state.floats("fine", (None, None)).max(axis=1, initial=0))


def _migrate_search(state: State) -> None:
    """Move GaussianNBCV's search to "given". Format 1's temperature divided the log priors too, as biases do now."""
    given = state.section("given")
    given.put("candidates", state.value("candidates", list))
    temperatures, losses = state.floats("temperatures", (None,)), state.floats("losses", (None,))
    state.require(len(temperatures) == len(losses) and temperatures.min() > 1e-300, "no valid 'temperatures'")
    given.put("temperatures", temperatures)
    given.put("losses", losses)
    if state.header.get("tempers_prior", True):
        weight = state.floats("weight", (None,))
        stated = state.header.get("assigned_priors") or state.value("settings", dict).get("priors")
        priors = np.array(stated, float) if stated else weight / (weight.sum() or 1)
        given.put("biases", np.log(np.where(priors > 0, priors, 1)) * (1 / temperatures[np.argmin(losses)] - 1))


def _migrate_histograms(state: State) -> None:
    """Bring format 1's histograms to format 2, in which each bin stands for the value at its centre."""
    if not state.has("centres"):
        sizes, edges = _sizes(state, "bin_counts"), state.floats("edges", (None,), signed=True)
        widths = state.floats("widths", sizes.shape) * (sizes > 0)
        state.put("centres", edges + np.repeat(widths * (widths > sys.float_info.min) / 2, sizes))
        state.put("shifts", np.zeros(len(edges)))
        state.put("old_widths", widths)
    if not state.has("grain"):
        state.put("grain", 1.0)


# Mixed tables


def _migrate_table(state: State) -> None:
    """Give a mixed model an encoding for each column, and a section for each kind.

    Categories then matched only as they were spelled, so their encodings are marked "exact".
    """
    specs, names = state.value("specs", list), state.value("columns", list, type(None)) or []
    fields = {"kind", "levels", "exponent", "log_centre"}
    state.require(all(type(spec) is dict and spec.keys() == fields for spec in specs), "an invalid column")
    stated = dict(state.value("settings", dict).get("kinds") or ())
    declared = [(names[j : j + 1] or [j])[0] in stated or (j in stated and j not in names) for j in range(len(specs))]
    categories = _join_twins(state.section("categories"), [spec["levels"] for spec in specs])
    encodings = [
        {"kind": spec["kind"], "declared": declared[j], "levels": categories[j], "exact": spec["kind"] == "categorical"}
        for j, spec in enumerate(specs)
    ]
    state.put("encodings", encodings)
    state.put("weight", state.array("moments.weight"))
    for kind, sections in OLD_SECTIONS.items():
        if columns := [j for j, spec in enumerate(specs) if spec["kind"] == kind]:
            for old, new in sections.items():
                _copy_columns(state.section(old), state.section(new), columns, len(specs))
    for old, new in ("exponent", "boxcox.exponents"), ("log_centre", "boxcox.centres"):
        state.put(new, np.array([spec[old] for spec in specs if spec["kind"] == "boxcox"], float))
    if state.has("correlations.columns"):
        state.put("overlays", {"correlations": state.value("correlations.columns", list)})
        state.section("correlations.scatter").update(state.section("correlations").extract() or State({}, {}))


def _migrate_weights(state: State) -> None:
    """Turn off WeightedNB's mixtures, which format 2 did not have."""
    state.put("settings", {**state.value("settings", dict), "mixtures": False})


def _copy_columns(old: State, new: State, columns: list[int], n_features: int) -> None:
    """Copy the statistics of those columns from a section that has all `n_features` to a new section."""
    new.put("weight", old.array("weight"))
    if old.has("grain"):
        new.put("grain", old.value("grain", float))
    for name in filter(old.has, ("moments", "rounding", "sizes", "old_widths")):
        old.require(old.array(name).shape[-1:] == (n_features,), f"the wrong shape for {name!r}")
        new.put(name, old.array(name)[..., columns])
    for counts, names in ("category_counts", ()), ("bin_counts", ("centres", "shifts")):
        if old.has(counts):
            kept = np.isin(np.repeat(np.arange(n_features), _sizes(old, counts)), columns)
            for name in counts, *names:
                old.require(old.array(name).shape[-1:] == kept.shape, f"the wrong shape for {name!r}")
                new.put(name, old.array(name)[..., kept])


def _join_twins(state: State, categories: list[list]) -> list[list]:
    """Join categories such as 10 and "10", which format 1 kept apart, and return each column's categories.

    Their counts in the state are added together.
    """
    sizes, joined, runs = _sizes(state, "category_counts"), [], []
    state.require(sizes.tolist() == list(map(len, categories)), "categories that do not match the counts")
    for old, twins in zip(categories, np.split(state.array("category_counts"), np.cumsum(sizes)[:-1], 1), strict=True):
        new = Categories().merge(old, exact=True)
        counts = np.zeros((len(new), len(twins)))
        np.add.at(counts, np.array(list(map(new.match, old)), np.intp), twins.T)
        joined.append(list(new))
        runs.append(counts.T)
    state.put("category_counts", np.hstack(runs))
    state.put("sizes", np.array(list(map(len, joined)), float))
    return joined


def _sizes(state: State, counts: str) -> Array:
    """Return how many of the stored counts belong to each column, with shape (n_features,)."""
    sizes, n_counts = state.floats("sizes", (None,)), state.floats(counts, (None, None)).shape[1]
    state.require(not (sizes % 1).any() and sizes.sum() == n_counts, "sizes that do not match the counts")
    return sizes.astype(np.intp)


# Kernel densities

TINY = sys.float_info.min  # This is the smallest normal float, which keeps divisors and logarithms away from 0.
RANK_BANDWIDTH = 2.75  # Format 2 smoothed by rank with a kernel whose standard deviation was this many knots.

# Format 3 stores a column's bins and its curve under these names.
BIN_FIELDS = "sizes", "lows", "highs", "counts"
CURVE_FIELDS = "sizes", "bandwidths", "per_interval", "origins", "steps", "knots", "masses", "logs"


def _migrate_densities(state: State, old: State) -> None:
    """Replace the histograms in the section `old` by format 3's bins, and store their old curves in "given".

    A column had up to 1,024 bins. Its curve is the table of log densities that the old release smoothed from them.
    """
    sizes = _sizes(old, "bin_counts")
    weight = old.floats("weight", (None,))
    grain = old.value("grain", float)
    counts = old.floats("bin_counts", (len(weight), None)).T
    centres = old.floats("centres", (len(counts),), signed=True)
    shifts = old.floats("shifts", (len(counts),))
    old_widths = old.floats("old_widths", sizes.shape)
    row = max(min(check_number("grain", grain), 1.0), TINY)
    stated = np.broadcast_to(np.array(state.value("settings", dict).get("bandwidth") or 0, float), sizes.shape)
    bounded = max(np.abs(centres).max(initial=0), old_widths.max()) <= 2.0**501 and sizes.max() <= 1024
    old.require(bool(bounded and np.isin(shifts, range(55)).all() and (stated >= 0).all()), "invalid bins")
    # A bin was 2^shift floats wide, and a shift of 0 meant one exact value.
    widths = np.ldexp(np.spacing(np.abs(centres)), shifts.astype(int)) * (shifts > 0)
    bins, curves = [], []
    for j, own in enumerate(np.split(np.arange(len(counts)), sizes.cumsum()[:-1])):
        old.require(bool((np.diff(centres[own]) >= 0).all()), "invalid bins")
        bins.append(_redraw_bins(centres[own], counts[own], row))
        curves.append(_old_curve(centres[own], widths[own], counts[own], row, stated[j], old_widths[j], weight > 0))
    for section, names, columns in (
        (old, BIN_FIELDS, bins),
        (state.section("given"), CURVE_FIELDS, curves),
    ):
        for name, arrays in zip(names, zip(*columns, strict=True), strict=True):
            section.put(name, np.concatenate(arrays) if np.ndim(arrays[0]) else np.array(arrays, float))
    old.put("heaviest", row)
    # With ddof, the variances depend on the typical weight, so setting it would change the other columns' answers.
    if not state.value("settings", dict).get("ddof"):
        state.put("typical_weight", min(grain, 1.0))


def _redraw_bins(centres: Array, counts: Array, row: float) -> tuple[int, Array, Array, Array]:
    """Return the number, lows, highs and counts of bins drawn from the old ones, each taken as one value.

    `centres` has shape (n_bins,) and `counts` has shape (n_bins, n_classes). `row` is the weight of one row.
    """
    centres, counts = centres[counts.any(axis=1)], counts[counts.any(axis=1)]
    if not len(centres):
        return 0, centres, centres, counts
    lows, firsts = np.unique(centres, return_index=True)
    counts = np.ascontiguousarray(np.add.reduceat(counts, firsts))
    n_classes, (lengths, classes, weights) = counts.shape[1], compiled.sparse_counts(counts)
    pieces = SimpleNamespace(  # These are the fields of a `PieceTable`.
        starts=[0, len(lows)],
        lows=lows,
        highs=np.nextafter(lows, np.inf),
        rows=counts.sum(axis=1) / row,
        bounds=np.append(0, lengths.cumsum()).astype(np.intp),
        classes=classes,
        counts=weights,
        n_classes=n_classes,
        is_sparse=True,
    )
    [bins] = compiled.draw_bins(pieces, counts.sum(axis=0), np.full(n_classes, 1 / row))
    lows, highs, _, lengths, classes, weights = bins
    counts = np.zeros((len(lows), n_classes))
    counts[np.repeat(np.arange(len(lows)), lengths), classes] = weights
    return len(lows), lows, highs, counts


def _old_curve(
    centres: Array, widths: Array, counts: Array, row: float, stated: float, old_width: float, counted: Array
) -> tuple:
    """Return one column's old curve, as a value for each of CURVE_FIELDS.

    Its knots lie by rank, unless a bandwidth was stated or the column began in format 1, whose bins all had
    `old_width`. `centres` and `widths` have shape (n_bins,), and `counts` has shape (n_bins, n_classes). `row` is the
    weight of one row, and `counted` marks the classes that have weight.
    """
    if len(centres) < 2 or not counts.any():
        return 0, 0.0, False, centres.sum(), 1.0, centres[:0], centres[:0], counts[:0]
    row = 1.0 if old_width else row
    bandwidth = max(stated or _old_silverman(centres, counts.sum(axis=1), row), old_width, 4 * TINY)
    if stated or old_width:
        origin = centres[len(centres) // 2]
        knots, logs = _smooth_by_width(centres - origin, widths, counts, row, bandwidth)
        return len(knots), bandwidth, False, origin, bandwidth / 4, knots, np.ones(len(knots)), logs
    origin = min(max(0, centres[0]), centres[-1])
    knots = _knots_by_rank(centres, origin, _positions_by_rank(centres, counts.sum(axis=1), row))
    below = np.asarray(knots.searchsorted(centres - origin, "right")).clip(1, len(knots) - 1) - 1
    fractions = (centres - origin - knots[below]) / np.diff(knots)[below]
    smooth = _convolve(len(knots), below, fractions, counts, RANK_BANDWIDTH)
    pooled, total = smooth.sum(axis=1, keepdims=True), counts.sum()
    # Each class gets one row's worth of the density of all classes, and a small floor.
    densities = (smooth + row * (pooled / total)) / (counts.sum(axis=0) + row) + 1e-9 * min(row / total, 1)
    logs = np.log(np.maximum(densities, 2 * TINY))
    # The log density is linear between two knots, so each area is the integral of an exponential.
    falls = np.maximum(np.abs(np.diff(logs, axis=0)), 1e-9)
    areas = (np.exp(np.maximum(logs[:-1], logs[1:])) * -np.expm1(-falls) / falls).sum(axis=0)
    return len(knots), bandwidth, True, origin, 1.0, knots, np.full(len(knots), 1 / areas[counted].mean()), logs


def _old_silverman(centres: Array, totals: Array, row: float) -> float:
    """Return the bandwidth of Silverman's rule, 0.9 min(standard deviation, IQR / 1.349) n^(-1/5).

    `totals` has each bin's weight. If the interquartile range is 0, wider ranges are tried in turn.
    """
    shares, offsets = totals / totals.sum(), centres - centres[np.argmax(totals)]

    def quantile(p: float) -> float:
        """Return the mean offset over a narrow band of ranks around the quantile p."""
        half = min(p, 1 - p) / 25
        inside = np.diff(np.clip(np.cumsum(shares), p - half, p + half), prepend=p - half)
        return offsets[inside.argmax()] + inside @ (offsets - offsets[inside.argmax()]) / (2 * half)

    spans = ((quantile(1 - p) - quantile(p)) / (2 * NormalDist().inv_cdf(1 - p)) for p in 4.0 ** -np.arange(1, 6))
    spread = min(float(shares @ (offsets - shares @ offsets) ** 2) ** 0.5, next((s for s in spans if s > 0), np.inf))
    return 0.9 * spread * max(float(totals.sum()) / row, 1) ** -0.2


def _convolve(n_knots: int, below: Array, fractions: Array, counts: Array, steps: float) -> Array:
    """Return the counts smoothed onto the knots, with shape (n_knots, n_classes).

    Row b of `counts` lies fractions[b] of the way from knot below[b] to the next. The kernel is normal, with a standard
    deviation of `steps` knots, and is cut at four standard deviations.
    """
    check_size(n_knots * counts.shape[1], "classes x knots")
    radius = int(4 * steps)
    kernel = np.exp(-((np.arange(-radius, radius + 1) / steps) ** 2) / 2)
    mass = np.zeros((n_knots + 2 * radius, counts.shape[1]))
    np.add.at(mass, below + radius, counts * (1 - fractions)[:, None])
    np.add.at(mass, below + radius + 1, counts * fractions[:, None])
    return np.lib.stride_tricks.sliding_window_view(mass, len(kernel), axis=0) @ (kernel / kernel.sum())


def _smooth_by_width(offsets: Array, widths: Array, counts: Array, row: float, bandwidth: float) -> tuple[Array, Array]:
    """Return the knots and the log densities, of shape (n_knots, n_classes), for a fixed bandwidth.

    The knots are a quarter of a bandwidth apart, and are counted in those steps. A wide bin is spread over up to 8
    points. Each class also gets one row's worth of the density of all classes.
    """
    with np.errstate(over="ignore"):
        cuts = np.clip(np.ceil(widths / bandwidth), 1, 8).astype(int)
        numbers = np.arange(cuts.sum()) - np.repeat(np.cumsum(cuts) - (cuts + 1) / 2, cuts)
        steps = (np.repeat(offsets, cuts) + numbers * np.repeat(widths / cuts, cuts)) / (bandwidth / 4)
    below, fractions = np.divmod(steps.clip(-(2.0**40), 2.0**40), 1)
    knots = np.unique(below[:, None] + np.arange(-15, 17))  # Only the knots near some point are kept.
    total, seen = counts.sum(), counts.sum(axis=0) + row
    shares = np.repeat(counts / total / cuts[:, None], cuts, axis=0)
    smooth = 4 * _convolve(len(knots), np.asarray(knots.searchsorted(below)), fractions, shares, 4)
    densities = smooth * (total / seen) + smooth.sum(axis=1, keepdims=True) * (row / seen)
    return knots, np.log(np.maximum(densities, TINY)) - np.log(bandwidth)


def _positions_by_rank(centres: Array, totals: Array, row: float) -> Array:
    """Return each bin's position, counted in knots, with shape (n_bins,).

    The knots lie at even steps of the normal score of the rank. More are added where the data leave an empty stretch.
    """
    cumulative = totals.cumsum()
    total, middles = cumulative[-1], np.r_[0, cumulative[:-1]] + totals / 2
    n = min(max(total / row, 1), 2.0**20)
    padded = 1 + 100 / n
    step = 0.7 * n**-0.2 / padded / RANK_BANDWIDTH
    # These are the ranks at even steps of the normal score, from the median down.
    lower = np.array([total * (0.5 - padded / 2 * math.erf(i * step * 0.5**0.5)) for i in range(248)])
    lower = lower[: (lower > 0).sum() + 1]
    ranks = np.r_[lower[::-1], total - lower[1:]]
    rungs = ranks[1:-1].searchsorted(middles)
    within = np.minimum((middles - ranks[rungs]) * (1 / np.maximum(np.diff(ranks), TINY))[rungs], 1)
    at = np.pad(centres, 4, "edge")
    # A stretch is empty if it is wider than the four spacings on each side of it together.
    spacings = np.diff(centres)
    around = (centres[:-1] - at[:-9]) + (at[9:] - centres[1:])
    with np.errstate(over="ignore"):
        added = np.r_[0, np.clip(RANK_BANDWIDTH * (spacings - around) / np.maximum(around, TINY), 0, 11)].cumsum()
    return 10 + rungs - rungs[0] + within + 128 / max(added[-1], 128) * added


def _knots_by_rank(centres: Array, origin: float, positions: Array) -> Array:
    """Return the knots as strictly increasing offsets from the origin, given each bin's position among them.

    The inner knots are interpolated and then evened out. Eleven more extend each end.
    """
    whole = np.arange(11, int(positions[-1]) + 1)
    b = np.maximum(positions.searchsorted(whole) - 1, 0)
    inner = (centres[b] - origin) + (whole - positions[b]) / np.diff(positions)[b] * np.diff(centres)[b]
    for _ in range(16):
        widths = np.diff(inner)
        likeness = 1 - (np.diff(widths) / (widths[1:] + widths[:-1] + TINY)) ** 2
        inner[1:-1] += np.diff(widths) * likeness * likeness * (1 / 3)

    def beyond(centres: Array, positions: Array, whole: Array) -> Array:
        """Return the knots at the positions `whole`, extrapolated from the first few bins."""
        distances = np.abs(positions - positions[0])
        b = min((distances < RANK_BANDWIDTH).sum(), len(centres) - 1)
        return (centres[0] - origin) + (whole - positions[0]) * (abs(centres[b] - centres[0]) / max(distances[b], 1))

    last = beyond(centres[::-1], positions[::-1], int(positions[-1]) + np.arange(1, 12))
    knots = np.r_[beyond(centres, positions, np.arange(11)), inner, last]
    for i in range(1, len(knots)):
        if knots[i] - knots[i - 1] < TINY:
            knots[i] = knots[i - 1] + max(abs(knots[i - 1]) * sys.float_info.epsilon, TINY)
    return knots
