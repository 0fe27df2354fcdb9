"""This module finds where a mixture's clusters lie: the coordinates that make a row a point, and then the centres.

The coordinates are the numeric columns' normal scores and marks for the common categories, each scaled by what it says
of the class. The centres come from k-means in each class. Both are rounded coarsely and rest on five rows or more, so
that they say next to nothing of any one row.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from statistics import NormalDist

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._families.mixtures import Mixtures
from .._model.model import Part
from .._model.sample import choose_balanced, sample_size
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._statistics.clusters import NOWHERE, Clusters, Coordinates
from .._statistics.row_counts import PRIVACY_ROWS
from .folds import Random

# The search looks at whichever of these gives more rows.
SEARCHED_ROWS = 8192  # This is hundreds for each centre of a few classes, and keeps the search a small part of a fit.
ROWS_PER_CLASS = 640  # This is 20 for each centre.
MOST_SUMS = 2**21  # Classes x clusters x coordinates^2 stay within 16 MB, and half as many operations to score a row.
FEW_CLUSTERS = 4  # To stay within MOST_SUMS, the coordinates give way before a class has fewer clusters than this.
ROWS_PER_CENTRE = 8  # A class starts with at least this many rows for each centre, so that most clusters end with five.
N_STEPS = 5  # K-means takes this many steps. The centres need only cover the class, and need not converge.
CENTRE_STEP = 1 / 8  # Centres are rounded to this, which is small beside a normal score's spread of 1 yet hides a row.
VALUE_STEP = 1 / 64  # The coordinates' values are rounded to this, which is well below the centres' step.

MOST_CATEGORIES = 8  # This many of a column's categories get a coordinate, so that one column cannot take them all.
MOST_PAIRED = 128  # The pairs of this many coordinates are tried, since that costs their square.
PAIRED_ROWS = 32  # Pairs are tried if the average class has this many rows, which is two for each cell of their table.
LEAST_RELEVANCE = 0.02  # Every coordinate keeps this share of the mean relevance, for what the coarse counts miss.
LARGEST_KNOT = 1e300  # No knot lies beyond this, so that differences do not overflow.
NORMAL = NormalDist()
OCTILES = [NORMAL.inv_cdf(eighths / 8) for eighths in range(1, 8)]


def find_clusters(
    batch: Batch, columns: Array, has_categories: list[bool], random: Random, n_jobs: int | None
) -> Part | None:
    """Return a mixture with its columns, coordinates and centres, but with no rows yet.

    The batch has the cells of the model's `columns`, as numbers. Its rows are counted whatever they weigh. If they are
    too few, or all alike, there is no mixture and the result is None.
    """
    table, labels, weights = batch
    codes, n_classes = labels.codes.array(), len(labels.classes)
    row_weights = np.ones(table.n_rows) if weights.values is None else weights.values
    rows = np.flatnonzero(row_weights)
    keys = random.random(len(rows))
    kept = choose_balanced(
        keys, codes[rows], min(max(SEARCHED_ROWS, ROWS_PER_CLASS * n_classes), sample_size(table.n_cols))
    )
    order = np.lexsort([keys[kept], codes[rows[kept]]])  # This sorts by class, and within one at random.
    numbers = table.take(rows[kept]).dense(0, len(kept))[order]
    codes = codes[rows[kept]][order]

    counts = np.bincount(codes, minlength=n_classes)
    sizes = np.minimum(np.sqrt(counts).astype(int), counts // ROWS_PER_CENTRE).clip(1, compiled.N_CLUSTERS)
    affordable = math.isqrt(MOST_SUMS // (n_classes * min(sizes.max(), FEW_CLUSTERS)))
    most = max(min(compiled.N_COORDINATES, len(codes) // 2, affordable), 1)
    coordinates = _choose_coordinates(numbers, has_categories, codes, most)
    if coordinates is None:
        return None
    sizes = sizes.clip(1, max(MOST_SUMS // (n_classes * len(coordinates.sources) ** 2), 1))
    centres = _find_centres(coordinates.points(numbers), codes, sizes, n_jobs)
    read, sources = np.unique(coordinates.sources, return_inverse=True)
    row_weight = float(np.minimum(row_weights[rows], 1).mean())  # Weights are frequencies, unless they are fractions.
    return Part(Mixtures, columns[read], Clusters.empty(coordinates._replace(sources=sources), row_weight, centres))


def _find_centres(points: Array, codes: Array, sizes: Array, n_jobs: int | None) -> Array:
    """Return the centres, as classes x coordinates x clusters. In class k, k-means starts at sizes[k] points.

    A centre is the mean of at least five rows, and the nearest to at least five. A class's only centre is at 0.
    """
    used = np.arange(sizes.max()) < sizes[:, None]
    firsts = np.searchsorted(codes, np.arange(len(sizes)))[:, None] + np.arange(sizes.max())
    means = points.take(firsts, axis=0, mode="clip")

    def centres() -> Array:
        """Return the means as classes x coordinates x clusters, with unused clusters out of every row's reach."""
        return np.ascontiguousarray(np.where(used[..., None], means, NOWHERE).transpose(0, 2, 1))

    def sum_by_cluster() -> Array:
        """Return classes x clusters x (1 + coordinates): each cluster's count of points, and then their sums."""
        sums = np.zeros((*used.shape, 1, 1 + points.shape[1]))
        run(compiled.Gathering(points, codes, np.ones(len(points)), centres(), sums), n_jobs)
        return sums[:, :, 0]

    for step in range(N_STEPS):
        sums = sum_by_cluster()
        used &= sums[..., 0] >= (PRIVACY_ROWS if step == N_STEPS - 1 else 1)  # A small one may still grow.
        means = sums[..., 1:] / np.maximum(sums[..., :1], 1)
    means = _round_to(means, CENTRE_STEP)
    used &= sum_by_cluster()[..., 0] >= PRIVACY_ROWS  # The other clusters can only gain rows by this.
    alone = used.sum(axis=1) < 2
    used[alone] = np.arange(sizes.max()) == 0
    means[alone] = 0
    order = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max()]
    return np.take_along_axis(centres(), order[:, None], axis=2)


# The coordinates


def _choose_coordinates(numbers: Array, has_categories: list[bool], codes: Array, most: int) -> Coordinates | None:
    """Return at most `most` coordinates, or None if no column has five rows on each side of a cut.

    `numbers` is rows x columns, and the rows are sorted by their classes' `codes`.
    """
    candidates = _list_candidates(numbers, has_categories)
    if candidates is None:
        return None
    n_candidates, most_at_once = len(candidates.sources), compiled.N_COORDINATES
    runs = (candidates.select(slice(start, start + most_at_once)) for start in range(0, n_candidates, most_at_once))
    octiles = np.hstack([_octiles(run.points(numbers)) for run in runs])
    by_class = np.split(octiles, np.flatnonzero(np.diff(codes)) + 1)

    evidence, freedom = _g_statistic([np.count_nonzero(rows[..., None] == np.arange(8), axis=0) for rows in by_class])
    relevance, bound = np.maximum(evidence - freedom, 0), _chance_bound(freedom, n_candidates)
    if len(codes) >= PAIRED_ROWS * len(by_class):
        paired = np.argsort(-relevance, kind="stable")[:MOST_PAIRED]
        relevance[paired] += _best_interactions([rows[:, paired] // 2 for rows in by_class])
    chosen = np.argsort(-relevance, kind="stable")[:most]
    if n_candidates > 2 * most:  # The luckiest of many would look good to the held-out rows too, which chose it.
        chosen = chosen[: max(np.count_nonzero(relevance[chosen] > bound[chosen]), 1)]

    chosen.sort()
    shares = LEAST_RELEVANCE + relevance[chosen] / (relevance[chosen].mean() or 1)
    sources, knots, values = candidates.select(chosen)
    return Coordinates(sources, knots, _round_to(values * np.sqrt(shares / shares.mean())[:, None], VALUE_STEP))


def _round_to(numbers: Array, step: Array | float) -> Array:
    """Round to the nearest multiples of the step."""
    return np.round(numbers / step) * step


def _list_candidates(numbers: Array, has_categories: list[bool]) -> Coordinates | None:
    """Return every coordinate that the columns could give, or None if there is none."""
    # The knots lie at even steps of the normal score, so that the tails get as many as the middle.
    reach = NORMAL.inv_cdf(min(PRIVACY_ROWS / len(numbers), 0.5))
    shares = np.array([NORMAL.cdf(z) for z in np.linspace(reach, -reach, compiled.N_KNOTS - 1)])
    sources, curves = [], []
    for j, column in enumerate(np.sort(numbers.T)):
        observed = column[: np.searchsorted(column, np.nan)]
        own = (
            _make_category_curves(observed, len(column))
            if has_categories[j]
            else _make_normal_score_curve(observed, shares)
        )
        for curve in own:
            sources.append(j)
            curves.append(curve[:, np.minimum(np.arange(compiled.N_KNOTS), curve.shape[1] - 1)])
    return Coordinates(np.array(sources), *np.stack(curves, axis=1).copy()) if curves else None


def _make_category_curves(codes: Array, n_rows: int) -> Iterator[Array]:
    """Yield a row of knots over a row of values for each common category. Two categories lie sqrt(2) apart."""
    counts, height = np.bincount(codes.astype(int)), 1.0
    common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    if len(common) > 1 and counts[common[:2]].sum() == n_rows:  # The second would only mirror the first.
        common, height = common[:1], 2**0.5
    for code in common.tolist():
        if PRIVACY_ROWS <= counts[code] <= n_rows - PRIVACY_ROWS:
            yield np.array([[code - 1, code, code + 1], [0, height, 0]])


def _make_normal_score_curve(ascending: Array, shares: Array) -> Iterator[Array]:
    """Yield a row of knots over a row of values, unless there is one bin. A knot is a bin's mean, with its score."""
    n, ascending = len(ascending), ascending.clip(-LARGEST_KNOT, LARGEST_KNOT)
    if n < 2 * PRIVACY_ROWS:
        return
    cuts = ascending[(shares * n).astype(int)]
    starts, stops = np.searchsorted(ascending, cuts), np.searchsorted(ascending, cuts, "right")
    edges = [0]
    for edge in sorted({*starts.tolist(), *stops[stops - starts >= PRIVACY_ROWS].tolist()}):  # Ties are never split.
        if edges[-1] + PRIVACY_ROWS <= edge <= n - PRIVACY_ROWS:
            edges.append(edge)
    while len(edges) > compiled.N_KNOTS:
        del edges[1 + int(np.argmin(np.subtract([*edges[2:], n], edges[:-1])))]
    if len(edges) < 2:
        return
    sizes = np.diff([*edges, n])
    means = ascending[edges] + np.add.reduceat(ascending - np.repeat(ascending[edges], sizes), edges) / sizes
    spacings = np.diff(means)
    nearest = np.minimum(np.append(spacings, np.inf), np.append(np.inf, spacings))
    # Rounding moves a knot at most a quarter of the way to its neighbour.
    steps = np.ldexp(1.0, np.maximum(np.frexp(nearest)[1] - 3, -1074))
    yield np.array([_round_to(means, steps), list(map(NORMAL.inv_cdf, ((edges + sizes / 2) / n).tolist()))])


# What a coordinate says of the class


def _octiles(points: Array) -> Array:
    """Return the eighth of the normal distribution, from 0 to 7, in which each coordinate of each point lies."""
    octiles = np.zeros(points.shape, np.uint8)
    for edge in OCTILES:
        octiles += points >= edge
    return octiles


def _g_statistic(counts: Iterable[Array]) -> tuple[Array, Array]:
    """Return each table's G statistic against the class, and its degrees of freedom, which is what chance gives.

    `counts` has an array for each class, with a table's cells on the last axis. The statistic is twice the rows times
    the mutual information.
    """
    totals, within, n_classes = np.zeros(()), np.zeros(()), 0
    for own in counts:
        totals = totals + own
        within = within + _entropy(own)
        n_classes += 1
    return 2 * (_entropy(totals) - within), (np.count_nonzero(totals, axis=-1) - 1) * (n_classes - 1)


def _entropy(counts: Array) -> Array:
    """Return the entropy of the counts on the last axis, times their sum."""
    rows = counts.sum(axis=-1, dtype=float)
    return rows * np.log(rows) - (counts * np.log(np.maximum(counts, 1))).sum(axis=-1, dtype=float)


def _chance_bound(freedom: Array, n_tries: int) -> Array:
    """Return by how much chance may exceed the degrees of freedom in so many tries, by Laurent and Massart's bound."""
    return 2 * np.sqrt(freedom * np.log(n_tries)) + 2 * np.log(n_tries)


def _best_interactions(by_class: list[Array]) -> Array:
    """Return the most that each coordinate's quartile says with another's, beyond chance and what they say apart."""
    width = by_class[0].shape[1]

    def pair_counts(quartiles: Array) -> Array:
        """Return coordinates x coordinates x 16: the rows of one class in each pair of quartiles."""
        marks = np.eye(4, dtype=np.float32)[quartiles].reshape(len(quartiles), -1)  # These count exactly to 2^24.
        return (marks.T @ marks).reshape(width, 4, width, 4).transpose(0, 2, 1, 3).reshape(width, width, 16)

    evidence, freedom = (
        both - both.diagonal() - both.diagonal()[:, None] for both in _g_statistic(map(pair_counts, by_class))
    )
    freedom = np.maximum(freedom, 1)
    return np.maximum(evidence - freedom - _chance_bound(freedom, width**2), 0).max(axis=1)
