"""A bounded sample of rows, from which a stream's weights are learned. Samples of parts merge into one of the whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._data.batch import Batch
from ..._data.checks import Array
from ..mixed.columns import Encoding

MOST_ROWS, MOST_CELLS, LEAST_ROWS = 2**16, 2**22, 500  # 32 MB, unless rows are very wide
MOST_PARTS = 100


def sample_size(n_features: int) -> int:
    return min(MOST_ROWS, max(MOST_CELLS // n_features, LEAST_ROWS))


def balanced(keys: Array, codes: Array, most: int) -> Array:
    """Ascending row numbers: those of each class with the least keys, up to one quota. A rare class keeps them all."""
    if len(keys) <= most:
        return np.arange(len(keys))
    sizes = np.bincount(codes)
    ascending = np.sort(sizes)
    quota = max(((most - np.cumsum(ascending) + ascending) // np.arange(len(sizes), 0, -1)).max(), 1)
    by_class = np.split(np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable"), np.cumsum(sizes)[:-1])
    kept = [rows[np.argpartition(keys[rows], quota)[:quota]] if len(rows) > quota else rows for rows in by_class]
    return np.sort(np.concatenate(kept))


def in_proportion(weights: Array, codes: Array, class_weights: Array) -> Array:
    """A sample's weights, with the same sum but the classes' true shares."""
    sampled = np.bincount(codes, weights, len(class_weights))
    true_shares = np.where(sampled > 0, class_weights, 0) / class_weights[sampled > 0].sum()
    return weights / np.where(sampled > 0, sampled, 1)[codes] * (true_shares * sampled.sum())[codes]


def recoded(numbers: Array, old: list[Encoding], new: list[Encoding]) -> Array:
    """With each level's code among the new encodings' levels, or a gap if it has none."""
    numbers = numbers.copy()
    for j, (theirs, ours) in enumerate(zip(old, new, strict=True)):
        if theirs.kind == "categorical":
            codes = np.array([*(ours.levels.codes.get(key, np.nan) for key in theirs.levels.codes), np.nan])
            numbers[:, j] = codes[np.nan_to_num(numbers[:, j], nan=-1).astype(np.intp)]
    return numbers


class Sample(NamedTuple):
    keys: Array  # uniform from 0 to 1: the least are kept
    numbers: Array  # as the terms read them
    codes: Array  # of the classes
    weights: Array
    n_seen: int  # rows that it was drawn from

    @classmethod
    def of(cls, numbers: Batch) -> Sample:
        table, codes, weights = numbers.table, numbers.labels.codes.array(), numbers.weights.values
        keys = np.random.default_rng(table.first_row).random(table.n_rows)
        weights = np.ones(table.n_rows) if weights is None else weights
        keys[weights == 0] = 1  # they are kept, to keep the rows' numbers, only while there is room
        rows = balanced(keys, codes, sample_size(table.n_cols))
        return cls(keys[rows], table.take(rows).dense(0, len(rows)), codes[rows], weights[rows], table.n_rows)

    @classmethod
    def joined(cls, samples: Sequence[Sample]) -> Sample:
        *parts, n_seen = zip(*samples, strict=True)
        keys, numbers, codes, weights = map(np.concatenate, parts)
        rows = balanced(keys, codes, sample_size(numbers.shape[1]))
        return cls(keys[rows], numbers[rows], codes[rows], weights[rows], sum(n_seen))

    def with_classes(self, places: list[int]) -> Sample:
        return self._replace(codes=np.array(places)[self.codes])


def compacted(samples: tuple[Sample, ...]) -> tuple[Sample, ...]:
    """They are joined only now and then, so that small batches do not each copy the whole."""
    n_rows, most = sum(len(each.keys) for each in samples), sample_size(samples[0].numbers.shape[1])
    return (Sample.joined(samples),) if n_rows > 2 * most or len(samples) > MOST_PARTS else samples
