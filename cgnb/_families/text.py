"""The kind "text", which is multinomial naive Bayes over the words of a cell, and what all text families share."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._runtime.dispatch import compiled
from .._statistics.base import TextStatistics
from .._statistics.deferred import DeferredSum
from .._statistics.words import DeferredWordCounts, WordCounts
from .._terms.base import Live, Term
from .._terms.text import WordLookup
from .base import Family
from .ratios import CategorySmoothing
from .scope import scope_terms

S = TypeVar("S", bound=TextStatistics)


class TextFamily(Family[DeferredSum[S]]):
    """A family of free-text columns."""

    name = "text"

    def words_of(self, j: int) -> tuple[Array, Array]:
        """Return the hashes of its column j's words, and their counts in rows, as classes x words."""
        hashes, counts = self.statistics.total.words_of(j)
        return hashes, counts / self.row_weight

    def build_density_terms(self) -> list[Term]:
        """Return terms that rate how well each text suits the classes, in place of its probability."""
        return [
            term
            for j, column in enumerate(self.columns[:, None])
            for term in scope_terms(column, *self.words_of(j), self.background.priors.logs)
        ]


class Text(TextFamily[WordCounts]):
    """The family of free-text columns that count single words."""

    statistics_type = DeferredWordCounts

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: DeferredSum | None
    ) -> DeferredWordCounts:
        return DeferredWordCounts.of(WordCounts.from_batch(batch))

    def build_terms(self) -> list[Term]:
        """Return a lookup for each column that has words. Words are smoothed like categories; unknown ones add 0."""
        words, smoothing = self.statistics.total.drop_zeros(), CategorySmoothing.of(self.settings)
        terms: list[Term] = []
        for j, column in enumerate(self.columns[:, None]):
            hashes, counts = words.words_of(j)
            if counts.size:
                vocabulary = compiled.Vocabulary()
                vocabulary.add(hashes)
                table = np.vstack([np.zeros(len(counts)), smoothing.logs(counts, self.row_weight).T])
                terms.append(WordLookup(columns=column, vocabulary=vocabulary, table=np.ascontiguousarray(table)))
        return terms

    @property
    def can_be_live(self) -> bool:
        return CategorySmoothing.of(self.settings).alpha > 0

    def live_terms(self) -> list[Term]:
        words, smoothing = self.statistics.total, CategorySmoothing.of(self.settings)
        return [
            Live(columns=column, form=compiled.LiveWords, statistics=words, parameters=(j, smoothing))
            for j, column in enumerate(self.columns[:, None])
        ]
