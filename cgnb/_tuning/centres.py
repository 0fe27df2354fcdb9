"""From some of the first rows to a mixture's coordinates and centres, by k-means in each class."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._families.mixtures import Mixtures
from .._model.model import Part
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._statistics.clusters import LEAST_ROWS, NOWHERE, Clusters
from .coordinates import choose_coordinates, rounded
from .sampling import balanced, sample_size

MOST_ROWS, ROWS_PER_CLASS = 8192, 640  # that are looked at: the larger of the two. The second is 20 for each centre
MOST_SUMS = 2**21  # classes x clusters x coordinates^2: 16 MB, and about half as many operations to score a row
FEW_CLUSTERS = 4  # in a class. Within MOST_SUMS, the coordinates give way before these do
ROWS_PER_CENTRE = 8  # at least, at the start, so that most clusters end with five
N_STEPS = 5
CENTRE_STEP = 1 / 8  # of the grid that centres are rounded to, so that they say next to nothing of any one row


def empty_mixture(
    batch: Batch, columns: Array, has_levels: list[bool], random: Callable[[int], Array], n_jobs: int | None
) -> Part | None:
    """Its columns, coordinates and centres, with no rows yet. The batch has those columns, as numbers.

    Rows are counted here whatever their weights. None if they are too few, or all alike.
    """
    table, labels, weights = batch
    codes, n_classes = labels.codes.array(), len(labels.classes)
    each = np.ones(table.n_rows) if weights.values is None else weights.values
    rows = np.flatnonzero(each)
    keys = random(len(rows))
    kept = balanced(keys, codes[rows], min(max(MOST_ROWS, ROWS_PER_CLASS * n_classes), sample_size(table.n_cols)))
    order = np.lexsort([keys[kept], codes[rows[kept]]])  # by class, and within one at random
    numbers, codes = table.take(rows[kept]).dense(0, len(kept))[order], codes[rows[kept]][order]

    counts = np.bincount(codes, minlength=n_classes)
    sizes = np.minimum(np.sqrt(counts).astype(int), counts // ROWS_PER_CENTRE).clip(1, kernels.N_CLUSTERS)
    affordable = math.isqrt(MOST_SUMS // (n_classes * min(sizes.max(), FEW_CLUSTERS)))
    most = max(min(kernels.N_COORDINATES, len(codes) // 2, affordable), 1)
    coordinates = choose_coordinates(numbers, has_levels, codes, most)
    if coordinates is None:
        return None
    sizes = sizes.clip(1, max(MOST_SUMS // (n_classes * len(coordinates.sources) ** 2), 1))
    centres = _k_means(coordinates.points(numbers), codes, sizes, n_jobs)
    read, sources = np.unique(coordinates.sources, return_inverse=True)
    row_weight = float(np.minimum(each[rows], 1).mean())  # weights are frequencies, unless they are fractions
    return Part(Mixtures, columns[read], Clusters.empty(coordinates._replace(sources=sources), row_weight, centres))


def _k_means(points: Array, codes: Array, sizes: Array, n_jobs: int | None) -> Array:
    """Classes x coordinates x clusters. Class k starts from its first sizes[k] points.

    A centre is the mean of at least five rows, and the nearest to at least five. A class's only centre is at 0.
    """
    used = np.arange(sizes.max()) < sizes[:, None]
    firsts = np.searchsorted(codes, np.arange(len(sizes)))[:, None] + np.arange(sizes.max())
    means = points.take(firsts, axis=0, mode="clip")

    def centres() -> Array:
        return np.ascontiguousarray(np.where(used[..., None], means, NOWHERE).transpose(0, 2, 1))

    def gathered() -> Array:
        sums = np.zeros((*used.shape, 1, 1 + points.shape[1]))
        run(kernels.Gathering(points, codes, np.ones(len(points)), centres(), sums), n_jobs)
        return sums[:, :, 0]

    for step in range(N_STEPS):
        sums = gathered()
        used &= sums[..., 0] >= (LEAST_ROWS if step == N_STEPS - 1 else 1)  # until the end, a small one may still grow
        means = sums[..., 1:] / np.maximum(sums[..., :1], 1)
    means = rounded(means, CENTRE_STEP)
    used &= gathered()[..., 0] >= LEAST_ROWS  # the rest can only gain rows by this
    alone = used.sum(axis=1) < 2
    used[alone], means[alone] = np.arange(sizes.max()) == 0, 0
    order = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max()]
    return np.take_along_axis(centres(), order[:, None], axis=2)
