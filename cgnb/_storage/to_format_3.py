"""Converts a stored model of format 1 or 2 to format 3."""

from __future__ import annotations

import math
import sys
from statistics import NormalDist
from types import SimpleNamespace

import numpy as np

from .._data.categories import Categories
from .._data.checks import Array, check_size, number
from .._runtime.dispatch import compiled
from .state import State

# The sections of a mixed model in formats 1 and 2, each over all its columns, and where each kind's share goes.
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
    """A state of format 1 or 2 as one that gives the same answers. A fault in it is a ValueError, here or later."""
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
    """Format 2 called it "fine", and kept the peak of every count."""
    for name in [name for name in state.arrays if name.rpartition(".")[2] == "fine"]:
        state.put(name.removesuffix("fine") + "rounding", state.array(name))
    if state.has("counts") and state.has("fine"):
        state.put("rounding", state.floats("fine", (None, None)).max(axis=1, initial=0))


def _migrate_search(state: State) -> None:
    """Format 1's temperature divided the log priors too, which biases do now."""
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
    """Each of format 1's bins stands for the value at its centre."""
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
    specs, names = state.value("specs", list), state.value("columns", list, type(None)) or []
    fields = {"kind", "levels", "exponent", "log_centre"}
    state.require(all(type(spec) is dict and spec.keys() == fields for spec in specs), "an invalid column")
    stated = dict(state.value("settings", dict).get("kinds") or ())
    declared = [(names[j : j + 1] or [j])[0] in stated or (j in stated and j not in names) for j in range(len(specs))]
    categories = _joined_twins(state.section("categories"), [spec["levels"] for spec in specs])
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
        state.section("correlations.scatter").update(state.section("correlations").extracted() or State({}, {}))


def _migrate_weights(state: State) -> None:
    """Format 2 had no mixtures."""
    state.put("settings", {**state.value("settings", dict), "mixtures": False})


def _copy_columns(old: State, new: State, columns: list[int], n_features: int) -> None:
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


def _joined_twins(state: State, categories: list[list]) -> list[list]:
    """Format 1 kept 10 and "10" apart. They are one category, with the counts of both."""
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
    """The length of each column's run of those counts."""
    sizes, n_counts = state.floats("sizes", (None,)), state.floats(counts, (None, None)).shape[1]
    state.require(not (sizes % 1).any() and sizes.sum() == n_counts, "sizes that do not match the counts")
    return sizes.astype(np.intp)


# Kernel densities. Up to 1,024 bins become today's, and a table gives what was smoothed from them.

TINY = sys.float_info.min


def _migrate_densities(state: State, old: State) -> None:
    sizes, weight, grain = _sizes(old, "bin_counts"), old.floats("weight", (None,)), old.value("grain", float)
    counts = old.floats("bin_counts", (len(weight), None)).T
    centres, shifts = old.floats("centres", (len(counts),), signed=True), old.floats("shifts", (len(counts),))
    old_widths, row = old.floats("old_widths", sizes.shape), max(min(number("grain", grain), 1.0), TINY)
    stated = np.broadcast_to(np.array(state.value("settings", dict).get("bandwidth") or 0, float), sizes.shape)
    bounded = max(np.abs(centres).max(initial=0), old_widths.max()) <= 2.0**501 and sizes.max() <= 1024
    old.require(bool(bounded and np.isin(shifts, range(55)).all() and (stated >= 0).all()), "invalid bins")
    widths = np.ldexp(np.spacing(np.abs(centres)), shifts.astype(int)) * (shifts > 0)
    bins, curves = [], []
    for j, own in enumerate(np.split(np.arange(len(counts)), sizes.cumsum()[:-1])):
        old.require(bool((np.diff(centres[own]) >= 0).all()), "invalid bins")
        bins.append(_todays_bins(centres[own], counts[own], row))
        curves.append(_old_curve(centres[own], widths[own], counts[own], row, stated[j], old_widths[j], weight > 0))
    for section, names, columns in (
        (old, "sizes lows highs counts", bins),
        (state.section("given"), "sizes bandwidths per_interval origins steps knots masses logs", curves),
    ):
        for name, arrays in zip(names.split(), zip(*columns, strict=True), strict=True):
            section.put(name, np.concatenate(arrays) if np.ndim(arrays[0]) else np.array(arrays, float))
    old.put("heaviest", row)
    if not state.value("settings", dict).get("ddof"):  # which would follow it, and change the other columns' answers
        state.put("typical_weight", min(grain, 1.0))


def _todays_bins(centres: Array, counts: Array, row: float) -> tuple[int, Array, Array, Array]:
    """Return the number, lows, highs and counts of bins drawn from the old ones, each taken as one value."""
    centres, counts = centres[counts.any(axis=1)], counts[counts.any(axis=1)]
    if not len(centres):
        return 0, centres, centres, counts
    lows, firsts = np.unique(centres, return_index=True)
    counts = np.ascontiguousarray(np.add.reduceat(counts, firsts))
    pieces = SimpleNamespace(lows=lows, highs=np.nextafter(lows, np.inf), rows=counts.sum(axis=1) / row, counts=counts)
    pieces.starts, pieces.sizes = [0, len(lows)], np.array([len(lows)])
    [(lows, highs, _, counts)] = compiled.draw_bins(pieces, counts.sum(axis=0), np.full(counts.shape[1], 1 / row))
    return len(lows), lows, highs, counts


def _old_curve(
    centres: Array, widths: Array, counts: Array, row: float, stated: float, old_width: float, counted: Array
) -> tuple:
    """By rank, unless a bandwidth is stated or the column began in format 1, whose bins all had the old width."""
    if len(centres) < 2 or not counts.any():
        return 0, 0.0, False, centres.sum(), 1.0, centres[:0], centres[:0], counts[:0]
    row = 1.0 if old_width else row
    bandwidth = max(stated or _old_silverman(centres, counts.sum(axis=1), row), old_width, 4 * TINY)
    if stated or old_width:
        origin = centres[len(centres) // 2]
        knots, logs = _smoothed_by_width(centres - origin, widths, counts, row, bandwidth)
        return len(knots), bandwidth, False, origin, bandwidth / 4, knots, np.ones(len(knots)), logs
    origin = min(max(0, centres[0]), centres[-1])
    knots = _knots_by_rank(centres, origin, _positions_by_rank(centres, counts.sum(axis=1), row))
    below = np.asarray(knots.searchsorted(centres - origin, "right")).clip(1, len(knots) - 1) - 1
    smooth = _convolved(len(knots), below, (centres - origin - knots[below]) / np.diff(knots)[below], counts, 2.75)
    pooled, total = smooth.sum(axis=1, keepdims=True), counts.sum()
    logs = np.log(
        np.maximum(
            (smooth + row * (pooled / total)) / (counts.sum(axis=0) + row) + 1e-9 * min(row / total, 1), 2 * TINY
        )
    )
    falls = np.maximum(np.abs(np.diff(logs, axis=0)), 1e-9)
    areas = (np.exp(np.maximum(logs[:-1], logs[1:])) * -np.expm1(-falls) / falls).sum(axis=0)
    return len(knots), bandwidth, True, origin, 1.0, knots, np.full(len(knots), 1 / areas[counted].mean()), logs


def _old_silverman(centres: Array, totals: Array, row: float) -> float:
    shares, offsets = totals / totals.sum(), centres - centres[np.argmax(totals)]

    def quantile(p: float) -> float:
        half = min(p, 1 - p) / 25
        inside = np.diff(np.clip(np.cumsum(shares), p - half, p + half), prepend=p - half)
        return offsets[inside.argmax()] + inside @ (offsets - offsets[inside.argmax()]) / (2 * half)

    spans = ((quantile(1 - p) - quantile(p)) / (2 * NormalDist().inv_cdf(1 - p)) for p in 4.0 ** -np.arange(1, 6))
    spread = min(float(shares @ (offsets - shares @ offsets) ** 2) ** 0.5, next((s for s in spans if s > 0), np.inf))
    return 0.9 * spread * max(float(totals.sum()) / row, 1) ** -0.2


def _convolved(n_knots: int, below: Array, fractions: Array, counts: Array, steps: float) -> Array:
    """Counts that lie between two knots, under a normal kernel that is so many knots wide and cut at four widths."""
    check_size(n_knots * counts.shape[1], "classes x knots")
    radius = int(4 * steps)
    kernel, mass = (
        np.exp(-((np.arange(-radius, radius + 1) / steps) ** 2) / 2),
        np.zeros((n_knots + 2 * radius, counts.shape[1])),
    )
    np.add.at(mass, below + radius, counts * (1 - fractions)[:, None])
    np.add.at(mass, below + radius + 1, counts * fractions[:, None])
    return np.lib.stride_tricks.sliding_window_view(mass, len(kernel), axis=0) @ (kernel / kernel.sum())


def _smoothed_by_width(
    offsets: Array, widths: Array, counts: Array, row: float, bandwidth: float
) -> tuple[Array, Array]:
    with np.errstate(over="ignore"):
        cuts = np.clip(np.ceil(widths / bandwidth), 1, 8).astype(int)
        numbers = np.arange(cuts.sum()) - np.repeat(np.cumsum(cuts) - (cuts + 1) / 2, cuts)
        steps = (np.repeat(offsets, cuts) + numbers * np.repeat(widths / cuts, cuts)) / (bandwidth / 4)
    below, fractions = np.divmod(steps.clip(-(2.0**40), 2.0**40), 1)
    knots, total, seen = np.unique(below[:, None] + np.arange(-15, 17)), counts.sum(), counts.sum(axis=0) + row
    shares = np.repeat(counts / total / cuts[:, None], cuts, axis=0)
    smooth = 4 * _convolved(len(knots), np.asarray(knots.searchsorted(below)), fractions, shares, 4)
    densities = smooth * (total / seen) + smooth.sum(axis=1, keepdims=True) * (row / seen)
    return knots, np.log(np.maximum(densities, TINY)) - np.log(bandwidth)


def _positions_by_rank(centres: Array, totals: Array, row: float) -> Array:
    """Of the bins, counted in knots. Those lie at even steps of the normal score, with more in an empty stretch."""
    cumulative = totals.cumsum()
    total, middles = cumulative[-1], np.r_[0, cumulative[:-1]] + totals / 2
    n = min(max(total / row, 1), 2.0**20)
    padded = 1 + 100 / n
    step = 0.7 * n**-0.2 / padded / 2.75
    lower = np.array([total * (0.5 - padded / 2 * math.erf(i * step * 0.5**0.5)) for i in range(248)])
    lower = lower[: (lower > 0).sum() + 1]
    ranks = np.r_[lower[::-1], total - lower[1:]]
    rungs = ranks[1:-1].searchsorted(middles)
    within = np.minimum((middles - ranks[rungs]) * (1 / np.maximum(np.diff(ranks), TINY))[rungs], 1)
    at = np.pad(centres, 4, "edge")
    skips_missing, around = np.diff(centres), (centres[:-1] - at[:-9]) + (at[9:] - centres[1:])
    with np.errstate(over="ignore"):
        added = np.r_[0, np.clip(2.75 * (skips_missing - around) / np.maximum(around, TINY), 0, 11)].cumsum()
    return 10 + rungs - rungs[0] + within + 128 / max(added[-1], 128) * added


def _knots_by_rank(centres: Array, origin: float, positions: Array) -> Array:
    whole = np.arange(11, int(positions[-1]) + 1)
    b = np.maximum(positions.searchsorted(whole) - 1, 0)
    inner = (centres[b] - origin) + (whole - positions[b]) / np.diff(positions)[b] * np.diff(centres)[b]
    for _ in range(16):
        widths = np.diff(inner)
        likeness = 1 - (np.diff(widths) / (widths[1:] + widths[:-1] + TINY)) ** 2
        inner[1:-1] += np.diff(widths) * likeness * likeness * (1 / 3)

    def beyond(centres: Array, positions: Array, whole: Array) -> Array:
        distances = np.abs(positions - positions[0])
        b = min((distances < 2.75).sum(), len(centres) - 1)
        return (centres[0] - origin) + (whole - positions[0]) * (abs(centres[b] - centres[0]) / max(distances[b], 1))

    last = beyond(centres[::-1], positions[::-1], int(positions[-1]) + np.arange(1, 12))
    knots = np.r_[beyond(centres, positions, np.arange(11)), inner, last]
    for i in range(1, len(knots)):
        if knots[i] - knots[i - 1] < TINY:
            knots[i] = knots[i - 1] + max(abs(knots[i - 1]) * sys.float_info.epsilon, TINY)
    return knots
