"""The coordinates in which a mixture finds its clusters: normal scores and common levels, scaled by their relevance.

Whatever is fixed here is rounded coarsely, so that it says next to nothing of a row that is later forgotten.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from statistics import NormalDist

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import kernels
from .._statistics.clusters import LEAST_ROWS, Coordinates

MOST_LEVELS = 8  # of one column
MOST_PAIRED = 128  # coordinates whose pairs are tried, since that costs their square
PAIRED_ROWS = 32  # in the average class, at least: two for each cell of a pair's table
LEAST_RELEVANCE = 0.02  # as a share of the mean. The counts are coarse, so what they miss keeps a little say
VALUE_STEP = 1 / 64
FURTHEST_KNOT = 1e300  # so that differences do not overflow
NORMAL = NormalDist()
OCTILES = [NORMAL.inv_cdf(eighths / 8) for eighths in range(1, 8)]


def choose_coordinates(numbers: Array, has_levels: list[bool], codes: Array, most: int) -> Coordinates | None:
    """Of rows that are sorted by their classes' `codes`. None if no column has five rows on each side of a cut."""
    candidates = _candidates(numbers, has_levels)
    if candidates is None:
        return None
    n_candidates, most_at_once = len(candidates.sources), kernels.N_COORDINATES
    runs = (candidates.select(slice(start, start + most_at_once)) for start in range(0, n_candidates, most_at_once))
    octiles = np.hstack([_octiles(run.points(numbers)) for run in runs])
    by_class = np.split(octiles, np.flatnonzero(np.diff(codes)) + 1)

    evidence, freedom = _evidence([np.count_nonzero(rows[..., None] == np.arange(8), axis=0) for rows in by_class])
    relevance, doubt = np.maximum(evidence - freedom, 0), _doubt(freedom, n_candidates)
    if len(codes) >= PAIRED_ROWS * len(by_class):
        paired = np.argsort(-relevance, kind="stable")[:MOST_PAIRED]
        relevance[paired] += _best_interactions([rows[:, paired] // 2 for rows in by_class])
    chosen = np.argsort(-relevance, kind="stable")[:most]
    if n_candidates > 2 * most:  # the luckiest of many would look good to the held-out rows too, which helped choose it
        chosen = chosen[: max(np.count_nonzero(relevance[chosen] > doubt[chosen]), 1)]

    chosen.sort()
    shares = LEAST_RELEVANCE + relevance[chosen] / (relevance[chosen].mean() or 1)
    sources, knots, values = candidates.select(chosen)
    return Coordinates(sources, knots, rounded(values * np.sqrt(shares / shares.mean())[:, None], VALUE_STEP))


def rounded(numbers: Array, step: Array | float) -> Array:
    return np.round(numbers / step) * step


# The candidates


def _candidates(numbers: Array, has_levels: list[bool]) -> Coordinates | None:
    # Even steps of the normal score, so that the tails get as many knots as the middle.
    reach = NORMAL.inv_cdf(min(LEAST_ROWS / len(numbers), 0.5))
    shares = np.array([NORMAL.cdf(z) for z in np.linspace(reach, -reach, kernels.N_KNOTS - 1)])
    sources, curves = [], []
    for j, column in enumerate(np.sort(numbers.T)):
        observed = column[: np.searchsorted(column, np.nan)]
        for curve in _level_marks(observed, len(column)) if has_levels[j] else _normal_scores(observed, shares):
            sources.append(j)
            curves.append(curve[:, np.minimum(np.arange(kernels.N_KNOTS), curve.shape[1] - 1)])
    return Coordinates(np.array(sources), *np.stack(curves, axis=1).copy()) if curves else None


def _level_marks(codes: Array, n_rows: int) -> Iterator[Array]:
    """Knots over values, for each of the commonest levels. Rows that differ in their level are sqrt(2) apart."""
    counts, height = np.bincount(codes.astype(int)), 1.0
    levels = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    if len(levels) > 1 and counts[levels[:2]].sum() == n_rows:  # the second would only mirror the first
        levels, height = levels[:1], 2**0.5
    for code in levels.tolist():
        if LEAST_ROWS <= counts[code] <= n_rows - LEAST_ROWS:
            yield np.array([[code - 1, code, code + 1], [0, height, 0]])


def _normal_scores(ascending: Array, shares: Array) -> Iterator[Array]:
    """Knots over values, unless there is only one. A knot is about the mean of a bin, and its value the bin's score."""
    n, ascending = len(ascending), ascending.clip(-FURTHEST_KNOT, FURTHEST_KNOT)
    if n < 2 * LEAST_ROWS:
        return
    cuts = ascending[(shares * n).astype(int)]
    starts, stops = np.searchsorted(ascending, cuts), np.searchsorted(ascending, cuts, "right")
    edges = [0]
    for edge in sorted({*starts.tolist(), *stops[stops - starts >= LEAST_ROWS].tolist()}):  # ties are never split
        if edges[-1] + LEAST_ROWS <= edge <= n - LEAST_ROWS:
            edges.append(edge)
    while len(edges) > kernels.N_KNOTS:
        del edges[1 + int(np.argmin(np.subtract([*edges[2:], n], edges[:-1])))]
    if len(edges) < 2:
        return
    sizes = np.diff([*edges, n])
    means = ascending[edges] + np.add.reduceat(ascending - np.repeat(ascending[edges], sizes), edges) / sizes
    gaps = np.diff(means)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    steps = np.ldexp(1.0, np.maximum(np.frexp(nearest)[1] - 3, -1074))  # at most a quarter of the way to a neighbour
    yield np.array([rounded(means, steps), list(map(NORMAL.inv_cdf, ((edges + sizes / 2) / n).tolist()))])


# Their relevance


def _octiles(points: Array) -> Array:
    octiles = np.zeros(points.shape, np.uint8)
    for edge in OCTILES:
        octiles += points >= edge
    return octiles


def _evidence(counts: Iterable[Array]) -> tuple[Array, Array]:
    """That the cell of a table says something of the class, and the degrees of freedom, which chance alone gives.

    Each class has its tables' counts, with the cells on the last axis. The evidence is the G statistic: twice the rows
    times the mutual information.
    """
    totals, within, n_classes = np.zeros(()), np.zeros(()), 0
    for own in counts:
        totals, within, n_classes = totals + own, within + _entropy(own), n_classes + 1
    return 2 * (_entropy(totals) - within), (np.count_nonzero(totals, axis=-1) - 1) * (n_classes - 1)


def _entropy(counts: Array) -> Array:
    """Times the rows."""
    rows = counts.sum(axis=-1, dtype=float)
    return rows * np.log(rows) - (counts * np.log(np.maximum(counts, 1))).sum(axis=-1, dtype=float)


def _doubt(freedom: Array, n_tries: int) -> Array:
    """Chance seldom exceeds the degrees of freedom by this in so many tries: Laurent and Massart's bound."""
    return 2 * np.sqrt(freedom * np.log(n_tries)) + 2 * np.log(n_tries)


def _best_interactions(by_class: list[Array]) -> Array:
    """The most that each coordinate's quartile says with another's, beyond what the two say apart, and beyond doubt."""
    width = by_class[0].shape[1]

    def pair_counts(quartiles: Array) -> Array:
        marks = np.eye(4, dtype=np.float32)[quartiles].reshape(len(quartiles), -1)  # float32 counts exactly, to 2^24
        return (marks.T @ marks).reshape(width, 4, width, 4).transpose(0, 2, 1, 3).reshape(width, width, 16)

    evidence, freedom = (
        both - both.diagonal() - both.diagonal()[:, None] for both in _evidence(map(pair_counts, by_class))
    )
    freedom = np.maximum(freedom, 1)
    return np.maximum(evidence - freedom - _doubt(freedom, width**2), 0).max(axis=1)
