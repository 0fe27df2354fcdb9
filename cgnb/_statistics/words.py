"""How often each class has each word, in each column of free text."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_size
from .._runtime.dispatch import compiled
from .._storage.state import State
from .base import Statistics, widened
from .counts import Counts
from .removal import CannotForget, Removal

ANY_WORD = 2**32  # after a column's words comes the count of its rows that had any
N_KEYS = ANY_WORD + 1


class WordCounts(Statistics):
    """Column c of `counts` is the word with the key words[c] % N_KEYS, in column words[c] // N_KEYS. They ascend."""

    __slots__ = ("counts", "n_columns", "words")

    def __init__(self, words: Array, counts: Counts, n_columns: int) -> None:
        self.weight, self.words, self.counts, self.n_columns = counts.weight, words, counts, n_columns

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        table, labels, weights = batch
        codes, n_classes, words, counts = labels.codes.array(), len(labels.classes), [], []
        for j in range(table.n_cols):
            column, vocabulary = table.words(j), compiled.Vocabulary()
            numbers = vocabulary.add(column.keys)
            _check_size(n_classes, vocabulary.size)
            order = np.argsort(keys := vocabulary.keys())
            words.append(j * N_KEYS + np.append(keys[order].astype(np.int64), ANY_WORD))
            counts.append(vocabulary.count(column.starts, numbers, codes, weights.values, n_classes)[1:][order])
            present = (column.lengths > 0) * (1.0 if weights.values is None else weights.values)
            counts.append(np.bincount(codes, present, n_classes)[None])
        weight = np.bincount(codes, weights.values, n_classes).astype(float)
        sums = Counts(weight, np.ascontiguousarray(np.concatenate(counts).T)).checked()
        return cls(np.concatenate(words), sums, table.n_cols).pruned()

    def runs(self) -> list[slice]:
        """Each column's words."""
        firsts = N_KEYS * np.arange(self.n_columns, dtype=np.int64)
        return list(map(slice, *np.searchsorted(self.words, [firsts, firsts + ANY_WORD]).tolist()))

    def among(self, words: Array) -> Counts:
        """The counts of those words, which ascend."""
        _check_size(len(self.weight), len(words))
        places = np.searchsorted(words, self.words)
        places[np.append(words, -1)[places] != self.words] = -1
        return self.counts.with_columns(places, len(words))

    def pruned(self) -> Self:
        """Without the words that no row has."""
        words = self.words[self.counts.values.any(axis=0)]
        return self if len(words) == len(self.words) else type(self)(words, self.among(words), self.n_columns)

    def all_words(self, other: Self) -> Array:
        new = other.words[np.append(self.words, -1)[np.searchsorted(self.words, other.words)] != other.words]
        return np.insert(self.words, np.searchsorted(self.words, new), new)

    def merge(self, other: Self, places: list[int]) -> Self:
        words = self.all_words(other)
        return type(self)(words, self.among(words).merge(other.among(words), places), self.n_columns)

    def subtract(self, other: Self, removal: Removal) -> Self:
        words = self.all_words(other)
        try:
            return type(self)(words, self.among(words).subtract(other.among(words), removal), self.n_columns).pruned()
        except CannotForget as refusal:
            refusal.j = None if refusal.j is None else int(words[refusal.j] // N_KEYS)
            raise

    def scaled(self, factor: float) -> Self:
        return type(self)(self.words, self.counts.scaled(factor), self.n_columns)

    def with_weight(self, weight: Array) -> Self:
        return type(self)(self.words, self.counts.with_weight(weight), self.n_columns)

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        _check_size(n_classes, len(self.words))
        return type(self)(self.words, self.counts.with_classes(places, n_classes), self.n_columns)

    def with_columns(self, places: list[int], n_columns: int) -> Self:
        columns = np.array(places, np.int64)[self.words // N_KEYS]
        kept = columns >= 0
        return type(self)((columns * N_KEYS + self.words % N_KEYS)[kept], self.among(self.words[kept]), n_columns)

    def observed(self) -> Array:
        places = np.where(self.words % N_KEYS == ANY_WORD, self.words // N_KEYS, -1)
        return widened(self.counts.values, places, self.n_columns, axis=1)

    def dump(self, state: State) -> None:
        self.counts.dump(state)
        state.put("words", self.words.astype(float))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        words = state.floats("words", (None,))
        valid = (np.diff(words) > 0).all() and not (words % 1).any() and words.max(initial=0) < n_features * N_KEYS
        state.require(bool(valid), "invalid words")
        return cls(words.astype(np.int64), Counts.restore(state, n_classes, len(words)), n_features)


def _check_size(n_classes: int, n_words: int) -> None:
    check_size(n_classes * n_words, "classes x words", "y holds classes")
