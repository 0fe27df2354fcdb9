"""The kind "text" in WeightedNB, in which words, pairs of words and 4-grams of characters each have a weight."""

from __future__ import annotations

from .._data.batch import Batch
from .._data.checks import Settings
from .._data.words import EVEN_SHARES
from .._runtime.dispatch import compiled
from .._statistics.deferred import DeferredSum
from .._statistics.tokens import DeferredTokenCounts, TokenCounts
from .._terms.base import Live, Term
from .._terms.text import TokenLookup
from .text import TextFamily


class WeightedText(TextFamily[TokenCounts]):
    """The family of free-text columns whose votes have learned weights."""

    statistics_type = DeferredTokenCounts

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: DeferredSum | None
    ) -> DeferredTokenCounts:
        return DeferredTokenCounts.of(TokenCounts.from_batch(batch))

    def shares_of(self, j: int) -> tuple[float, ...]:
        """Return the share that each form of token has in the vote of its column j."""
        shares = self.background.token_shares
        return EVEN_SHARES if shares is None else tuple(shares[self.columns[j]].tolist())

    def tabulate(self, j: int, form: int) -> compiled.TokenTable | None:
        """Return the votes of that form of token in its column j, or None if the column has had no such token."""
        entries = self.statistics.total.tables[j][form]
        return compiled.TokenTable(*entries, len(self.class_weights), self.row_weight) if len(entries.keys) else None

    def build_terms(self) -> list[Term]:
        """Return a lookup for each column that has words."""
        terms: list[Term] = []
        for j, (words, *_) in enumerate(self.statistics.total.tables):
            if len(words.keys):
                shares = self.shares_of(j)
                tables = tuple(self.tabulate(j, form) if share else None for form, share in enumerate(shares))
                n_classes, columns = len(self.class_weights), self.columns[j : j + 1]
                terms.append(
                    TokenLookup(columns=columns, tables=tables, shares=shares, n_classes=n_classes, word_counts=words)
                )
        return terms

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        tokens = self.statistics.total
        return [
            Live(columns=column, form=compiled.LiveTokens, statistics=tokens, parameters=(j, self.shares_of(j)))
            for j, column in enumerate(self.columns[:, None])
        ]
