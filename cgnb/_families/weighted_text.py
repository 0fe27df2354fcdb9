"""The kind "text" in WeightedNB, in which words, pairs of words and 4-grams of characters each have a weight."""

from __future__ import annotations

from collections.abc import Sequence

from .._data.batch import Batch
from .._data.checks import Array, Settings
from .._data.words import EVEN_SHARES
from .._runtime.dispatch import compiled
from .._statistics.deferred import DeferredSum, DeferredTokenCounts
from .._statistics.tokens import TokenCounts
from .._terms.base import Live, Term
from .._terms.text import TokenLookup
from .text import TextFamily


class WeightedText(TextFamily[DeferredTokenCounts]):
    """The family of free-text columns whose votes have learned weights."""

    statistics_type = DeferredTokenCounts

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: DeferredSum | None
    ) -> DeferredTokenCounts:
        return DeferredTokenCounts.of(TokenCounts.from_batch(batch))

    def shares_of(self, j: int) -> tuple[float, ...]:
        shares = self.background.token_shares
        return EVEN_SHARES if shares is None else tuple(shares[self.columns[j]].tolist())

    def tabulate(self, j: int, form: int, tokens: Sequence[Array] | None = None) -> compiled.TokenTable | None:
        """Return the votes of the tokens that `table_of` gives, or None if there are none."""
        entries, size = self.table_of(j, form, tokens)
        if not len(entries.keys):
            return None
        return compiled.TokenTable(*entries, len(self.class_weights), self.row_weight, size)

    def build_lookup(self, j: int, tokens: Sequence[Array] | None) -> TokenLookup:
        shares = self.shares_of(j)
        return TokenLookup(
            columns=self.columns[j : j + 1],
            tables=tuple(self.tabulate(j, form, tokens) if share else None for form, share in enumerate(shares)),
            shares=shares,
            n_classes=len(self.class_weights),
            word_counts=self.table_of(j, 0, tokens)[0],
        )

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        tokens = self.statistics.total
        return [
            Live(columns=column, form=compiled.LiveTokens, statistics=tokens, parameters=(j, self.shares_of(j)))
            for j, column in enumerate(self.columns[:, None])
        ]
