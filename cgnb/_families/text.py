"""The kind "text": each word of a cell is drawn apart from the others, by its share of its class's words."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Settings
from .._runtime.dispatch import compiled
from .._statistics.words import WordCounts
from .._terms.base import Term
from .._terms.lookup import WordLookup
from .base import Family
from .categorical import CategorySmoothing


class Text(Family[WordCounts]):
    name = "text"
    statistics_type = WordCounts

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: WordCounts | None) -> WordCounts:
        return WordCounts.from_batch(batch)

    def build_terms(self) -> list[Term]:
        """Words are smoothed as categories are."""
        words, smoothing = self.statistics.without_zeros(), CategorySmoothing.of(self.settings)
        terms: list[Term] = []
        for j, column in enumerate(self.columns[:, None]):
            hashes, counts = words.words_of(j)
            if counts.size:
                vocabulary = compiled.Vocabulary()
                vocabulary.add(hashes)
                table = np.vstack([np.zeros(len(counts)), smoothing.logs(counts, self.row_weight).T])
                terms.append(WordLookup(columns=column, vocabulary=vocabulary, table=np.ascontiguousarray(table)))
        return terms
