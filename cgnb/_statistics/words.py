"""The statistics of free-text columns: how often each class has each word."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._runtime.dispatch import compiled
from .base import TextStatistics, reposition
from .counts import Counts
from .deferred import DeferredSum
from .keyed_counts import KeyedCounts

# Within a column, a word's key is its 32-bit hash. The one key after those counts the rows that had any word.
ANY_WORD = 2**32
N_KEYS = ANY_WORD + 1


class WordCounts(KeyedCounts, TextStatistics):
    """Each class's weighted count of each word of each text column."""

    __slots__ = ()
    keys_per_column = N_KEYS
    keys_name = "words"
    noun = "words"

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        """Return the counts of a batch of text columns."""
        table, labels, weights = batch
        codes, n_classes = labels.codes.array(), len(labels.classes)
        keys, counts = [], []
        for j in range(table.n_cols):
            column, vocabulary = table.words(j), compiled.Vocabulary()
            numbers = vocabulary.add(column.keys)
            cls.check_size(n_classes, vocabulary.size)
            hashes = vocabulary.keys()
            order = np.argsort(hashes)
            keys.append(j * N_KEYS + np.append(hashes[order].astype(np.int64), ANY_WORD))
            counts.append(vocabulary.count(column.starts, numbers, codes, weights.values, n_classes)[1:][order])
            present = (column.lengths > 0) * (1.0 if weights.values is None else weights.values)
            counts.append(np.bincount(codes, present, n_classes)[None])
        weight = np.bincount(codes, weights.values, n_classes).astype(float)
        sums = Counts(weight, np.ascontiguousarray(np.concatenate(counts).T)).check_finite()
        return cls(np.concatenate(keys), sums, table.n_cols).drop_zeros()

    @property
    def n_entries(self) -> int:
        return self.counts.values.size

    def words_of(self, j: int) -> tuple[Array, Array]:
        hashes, counts = self.slots_between(j, 0, ANY_WORD)
        return hashes.astype(np.uint32), counts

    def entries_of(self, j: int) -> tuple[list[tuple[Array, Array, Array]], Array]:
        """Return column j as a live term holds it: the hash, class and count of each entry, and `observed`."""
        hashes, counts = self.words_of(j)
        words, classes = np.nonzero(counts.T)
        return [(hashes[words], classes.astype(np.int32), counts[classes, words])], self.observed()[:, j].copy()

    def settle(self, j: int, tables: list[tuple[Array, Array, Array]], present: Array) -> None:
        """Store, in place, column j as `entries_of` gives it. Only a draft's copy may be changed so."""
        [(hashes, classes, counts)] = tables
        hashes, words = np.unique(hashes, return_inverse=True)
        table = np.zeros((len(hashes), len(present)))
        table[words, classes] = counts
        is_other = self.keys // N_KEYS != j
        keys = np.append(self.keys[is_other], j * N_KEYS + np.append(hashes.astype(np.int64), ANY_WORD))
        self.store(keys, np.vstack([self.counts.values.T[is_other], table, present]))

    def observed(self) -> Array:
        wanted = np.arange(self.n_columns) * N_KEYS + ANY_WORD
        starts, stops = self.keys.searchsorted(wanted), self.keys.searchsorted(wanted, "right")
        columns = np.flatnonzero(stops > starts)
        return reposition(self.counts.values[:, starts[columns]], columns, self.n_columns, axis=1)


class DeferredWordCounts(DeferredSum[WordCounts]):
    """Counts of words whose merging is put off until they are used."""

    addend_type = WordCounts
