"""A term of free text whose votes are worked out only for the tokens that are asked about.

Each batch changes the vote of every token. A stream that predicts between its batches would take quadratic time if each
of its models worked them all out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._data.checks import Array
from .._data.tables import Table
from .._runtime.dispatch import compiled
from .text import TextLookup

# The costs of a lookup for some tokens, in the time that one word of the whole vocabulary takes. They were measured
# with two classes, where a word takes least.
CALL_COST = 4000
TOKEN_COST = 2


class LookupBuilder:
    """This builds a lookup for each call's own tokens, until those have cost as much as one for all tokens would.

    Both give the same bits. So threads may race here, which can only waste work.
    """

    def __init__(self, build: Callable[[Sequence[Array] | None], TextLookup], n_words: int) -> None:
        """`build` takes some keys of each form of token, or None for all of a vocabulary that has `n_words`."""
        self.build, self.budget = build, n_words
        self.ready: list[compiled.TextScorer] = []  # It gets the scorer of `whole`, once that is built.

    @compiled.lazy
    def whole(self) -> TextLookup:
        """Return the lookup of all the tokens."""
        lookup = self.build(None)
        self.ready.append(lookup.text_scorer())
        return lookup

    def lookup_for(self, tokens: Sequence[Array]) -> TextLookup:
        """Return a lookup that knows at least those keys of each form of token."""
        self.budget -= CALL_COST + TOKEN_COST * len(tokens[0])
        return self.whole if self.ready or self.budget < 0 else self.build(tokens)

    def scorer_for(self, text: str) -> compiled.TextScorer:
        """Return a scorer that knows the tokens of that text."""
        _, forms = compiled.trace_tokens(text)
        return self.lookup_for([np.array([key for key, _, _ in form], np.uint32) for form in forms]).text_scorer()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DeferredLookup(TextLookup):
    """A text's score is that of the lookups which its builder gives."""

    builder: LookupBuilder
    shares: tuple[float, ...]  # This is each form of token's share of the vote.

    def score_rows(self, rows: Table) -> Array:
        return self.builder.lookup_for([form.keys for form in self.read_tokens(rows, self.shares)]).score_rows(rows)

    def text_scorer(self) -> compiled.TextScorer:
        return compiled.DeferredScorer(self.builder.ready, self.builder.scorer_for)

    def score_tokens(self, form: int, keys: Array) -> Array | None:
        return self.builder.whole.score_tokens(form, keys)

    def class_distances(self, priors: Array, total_weight: float) -> Array | None:
        return self.builder.whole.class_distances(priors, total_weight)
