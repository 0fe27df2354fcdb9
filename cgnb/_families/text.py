"""The kind "text", which is multinomial naive Bayes over the words of a cell, and what all text families share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._runtime.dispatch import compiled
from .._statistics.deferred import DeferredSum, DeferredWordCounts
from .._statistics.tokens import TableSize, TokenEntries, WordCounts
from .._terms.base import Live, Term
from .._terms.deferred_text import DeferredLookup, LookupBuilder
from .._terms.text import TextLookup, WordLookup
from .base import Family
from .ratios import TOO_MANY, CategorySmoothing
from .scope import scope_terms

S = TypeVar("S", bound=DeferredSum)

# With alpha="auto" a word gets this many rows in all, as in WeightedNB. On 17 sets in eight languages that is two
# points more accurate than a row in each class, which drowns what a small class knows.
WORD_PSEUDOCOUNT = 10.0


class TextFamily(Family[S]):
    """A family of free-text columns."""

    name = "text"

    @abstractmethod
    def shares_of(self, j: int) -> tuple[float, ...]:
        """Return the share that each form of token has in the vote of its column j."""

    @abstractmethod
    def build_lookup(self, j: int, tokens: Sequence[Array] | None) -> TextLookup:
        """Return the term of its column j. If `tokens` has some keys of each form, it knows only those."""

    def table_of(self, j: int, form: int, tokens: Sequence[Array] | None) -> tuple[TokenEntries, TableSize | None]:
        """Return a whole table of column j, or only its entries of tokens[form] and the size of the whole."""
        if tokens is None or (sizes := self.statistics.sizes) is None:
            return self.statistics.total.tables[j][form], None
        return self.statistics.look_up(j, form, np.unique(tokens[form])), sizes[j, form]

    def build_terms(self) -> list[Term]:
        """Return a lookup for each column that has words. While counts wait to be merged, it is built as needed."""
        addends, positions = self.statistics.addends, range(len(self.columns))
        if len(addends) == 1 or (sizes := self.statistics.sizes) is None:
            return [self.build_lookup(j, None) for j in positions if len(self.statistics.total.tables[j][0].keys)]
        return [
            DeferredLookup(
                columns=self.columns[j : j + 1],
                shares=self.shares_of(j),
                builder=LookupBuilder(partial(self.build_lookup, j), sizes[j, 0].n_tokens),
            )
            for j in positions
            if sizes[j, 0].n_tokens
        ]

    def words_of(self, j: int) -> tuple[Array, Array]:
        """Return the hashes of its column j's words, and their counts in rows, as classes x words."""
        hashes, counts = self.statistics.total.tables[j][0].densify(len(self.class_weights))
        return hashes, counts / self.row_weight

    def build_density_terms(self) -> list[Term]:
        """Return terms that rate how well each text suits the classes, in place of its probability."""
        return [
            term
            for j, column in enumerate(self.columns[:, None])
            for term in scope_terms(column, *self.words_of(j), self.background.priors.logs)
        ]


class WordSmoothing(NamedTuple):
    """The pseudocounts that are added to each class's count of each word."""

    alpha: float  # This and `pooled` are as in `CategorySmoothing`.
    pooled: bool
    # If true, the classes share a word's alpha in proportion to their sizes, and half of it is spread evenly.
    by_size: bool

    def logs(self, counts: Array, size: TableSize, row_weight: float) -> Array:
        """Return the log probabilities of some words of a table of that size. Both arrays are classes x words.

        A class that never had a word has the counts of all the classes.
        """
        with np.errstate(over="ignore"):
            by_class, total = size.by_class[:, None], size.by_class.sum()
            added = self.alpha * (row_weight if self.pooled else 1) * size.n_tokens  # This is for all the words.
            if not np.isfinite(total + added):
                raise ValueError(TOO_MANY)
        overall = counts.sum(axis=0)
        if not by_class.all():
            counts, by_class = np.where(by_class > 0, counts, overall), np.where(by_class > 0, by_class, total)
        spread = overall / total if self.pooled else 1 / size.n_tokens
        if self.by_size:
            added, spread = added * (by_class / total), (spread + 1 / size.n_tokens) / 2
        with np.errstate(divide="ignore"):
            logs: Array = np.log(counts + added * spread) - np.log(by_class + added)
        return logs


class Text(TextFamily[DeferredWordCounts]):
    """The family of free-text columns that count single words."""

    statistics_type = DeferredWordCounts

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: DeferredWordCounts | None
    ) -> DeferredWordCounts:
        return (DeferredWordCounts if known is None else type(known)).of(WordCounts.from_batch(batch))

    @property
    def smoothing(self) -> WordSmoothing:
        alpha, pooled = CategorySmoothing.of(self.settings)
        by_size = pooled and not self.statistics.is_migrated
        return WordSmoothing(WORD_PSEUDOCOUNT if by_size else alpha, pooled, by_size)

    def shares_of(self, j: int) -> tuple[float, ...]:
        return 1, 0, 0

    def build_lookup(self, j: int, tokens: Sequence[Array] | None) -> WordLookup:
        """Return the lookup of the words' log probabilities, in which an unknown word adds 0."""
        n_classes = len(self.class_weights)
        words, size = self.table_of(j, 0, tokens)
        hashes, counts = words.densify(n_classes)
        table = np.zeros((len(hashes) + 1, n_classes))
        table[1:] = self.smoothing.logs(counts, size or words.measure_size(n_classes), self.row_weight).T
        return WordLookup(columns=self.columns[j : j + 1], vocabulary=compiled.Vocabulary(hashes), table=table)

    @property
    def can_be_live(self) -> bool:
        return self.smoothing.alpha > 0

    def live_terms(self) -> list[Term]:
        words = self.statistics.total
        return [
            Live(columns=column, form=compiled.LiveWords, statistics=words, parameters=(j, self.smoothing))
            for j, column in enumerate(self.columns[:, None])
        ]
