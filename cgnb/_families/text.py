"""The kind "text", which is multinomial naive Bayes over the words of a cell."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Settings
from .._runtime.dispatch import compiled
from .._statistics.words import WordCounts
from .._terms.base import Term
from .._terms.text import WordLookup
from .base import Family
from .ratios import CategorySmoothing


class Text(Family[WordCounts]):
    """The family of free-text columns."""

    name = "text"
    statistics_type = WordCounts

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: WordCounts | None) -> WordCounts:
        return WordCounts.from_batch(batch)

    def build_terms(self) -> list[Term]:
        """Return a lookup for each column that has words. They are smoothed as categories are, and unknown ones score
        0.
        """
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
