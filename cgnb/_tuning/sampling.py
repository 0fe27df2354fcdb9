"""A bounded sample of rows, from which a stream's weights are learned. Samples of parts merge into one of the whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._data.words import Words
from .._encoding.coded import CodedRows, CodedTable
from .._families.base import Family
from .._statistics.base import Statistics, widened
from .._terms.base import Term

MOST_ROWS, MOST_CELLS, LEAST_ROWS = 2**16, 2**22, 500  # 32 MB, unless rows are very wide
MOST_DRAWS = 100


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


class Draw(NamedTuple):
    """Some rows of a batch, or of several."""

    keys: Array  # uniform from 0 to 1: the least are kept
    rows: CodedRows
    codes: Array  # of the classes
    weights: Array
    n_seen: int  # rows that it was drawn from

    @classmethod
    def of(cls, numbers: Batch) -> Draw:
        table, codes, weights = numbers.table, numbers.labels.codes.array(), numbers.weights.values
        keys = np.random.default_rng(table.first_row).random(table.n_rows)
        weights = np.ones(table.n_rows) if weights is None else weights
        keys[weights == 0] = 1  # they are kept, to keep the rows' numbers, only while there is room
        rows = balanced(keys, codes, sample_size(table.n_cols))
        assert isinstance(table, CodedTable)
        taken = table.take(rows)
        cells = CodedRows(np.where(weights[rows, None] > 0, taken.array, np.nan), taken.texts)
        return cls(keys[rows], cells, codes[rows], weights[rows], table.n_rows)

    @classmethod
    def of_all(cls, draws: Sequence[Draw]) -> Draw:
        all_keys, parts, all_codes, all_weights, n_seen = zip(*draws, strict=True)
        keys, codes, weights = map(np.concatenate, (all_keys, all_codes, all_weights))
        texts = {j: Words.of_all([part.words(j) for part in parts]) for j in set().union(*(p.texts for p in parts))}
        joined = CodedRows(np.concatenate([part.array for part in parts]), texts)
        rows = balanced(keys, codes, sample_size(joined.n_cols))
        return cls(keys[rows], joined.take(rows), codes[rows], weights[rows], sum(n_seen))

    def with_levels(self, codes: list[Array]) -> Draw:
        """A level that is dropped becomes a gap."""
        numbers = self.rows.array.copy()
        for column, new_codes in zip(numbers.T, codes, strict=True):
            if len(new_codes):
                table = np.append(np.where(new_codes < 0, np.nan, new_codes), np.nan)
                column[:] = table[np.nan_to_num(column, nan=-1).astype(np.intp)]
        return self._replace(rows=CodedRows(numbers, self.rows.texts))


class Sample(Statistics):
    """Draws become one only now and then, so that small batches do not each copy the whole."""

    __slots__ = ("draws",)

    def __init__(self, weight: Array, draws: list[Draw]) -> None:
        n_rows, most = sum(len(draw.keys) for draw in draws), sample_size(draws[0].rows.n_cols)
        self.weight = weight
        self.draws = [Draw.of_all(draws)] if n_rows > 2 * most or len(draws) > MOST_DRAWS else draws

    def merge(self, other: Self, places: list[int]) -> Self:
        other = other.with_classes(places, len(self.weight))
        return type(self)(self.weight + other.weight, self.draws + other.draws)

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        draws = [draw._replace(codes=np.array(places)[draw.codes]) for draw in self.draws]
        return type(self)(widened(self.weight, places, n_classes), draws)

    def with_levels(self, codes: list[Array], sizes: Array) -> Self:
        return type(self)(self.weight, [draw.with_levels(codes) for draw in self.draws])


class Sampled(Family[Sample]):
    """It has no terms. A model has it only within its first training call, so no file holds its rows."""

    name = "sample"
    overlay = True

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Sample | None) -> Sample:
        return Sample(np.zeros(len(batch.labels.classes)), [Draw.of(batch)])

    def build_terms(self) -> list[Term]:
        return []
