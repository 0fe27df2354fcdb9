"""The terms of free text, which look up a text's words, or its words, pairs of words and 4-grams."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from .._data.checks import Array
from .._data.tables import Table
from .._data.words import Words, text_of
from .._runtime.dispatch import compiled
from .base import Context, Term, hellinger_parts
from .lookup import CategoryLookup

VOTE_ROUNDING = 1e-11  # Two ways of summing a text's votes differ by less than this.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TextLookup(Term):
    """A lookup for one column of free text.

    Compiled terms read only numbers. So for each table the texts are scored first, and this term becomes a lookup by
    row number.
    """

    reads_text = True

    @abstractmethod
    def score_rows(self, rows: Table) -> Array:
        """Return the unweighted score of each row's text, shape (n_rows, n_classes)."""

    @abstractmethod
    def text_scorer(self) -> compiled.TextScorer:
        """Return the compiled object that gives one text's unweighted score."""

    @abstractmethod
    def score_tokens(self, form: int, keys: Array) -> Array | None:
        """Return the part of a text's unweighted score that each of its tokens has, shape (n_keys, n_classes).

        `keys` has all the text's tokens of that form, in order. The result is None if the form has no vote.
        """

    def compile(self, context: Context) -> compiled.Term:
        raise TypeError("A term of text is compiled for one table at a time: call for_rows first.")

    def read_tokens(self, rows: Table, shares: tuple[float, ...]) -> list[Words]:
        """Return the rows' words, and then their pairs and 4-grams if either of those has a share of the vote."""
        j = int(self.columns[0])
        if not any(shares[1:]):
            return [rows.words(j)]
        return [rows.words(j), *rows.pairs_and_grams(j, shares[1] > 0, shares[2] > 0)]

    def for_rows(self, rows: Table) -> CategoryLookup:
        """Return the lookup whose entry i is the score of the text in row i of that table."""
        return CategoryLookup(columns=self.columns, weight=self.weight, tables=(self.score_rows(rows),))

    def for_one_row(self) -> tuple[int, compiled.TextScorer, float]:
        """Return the column, the text scorer and the weight with which a compiled scorer scores one row's text."""
        return int(self.columns[0]), self.text_scorer(), float(self.column_weights[0])

    def split_margin(self, cell: object, margin: float, chosen: int, rival: int) -> dict[str, float]:
        """Return each distinct word's part of `margin`, which a cell adds to the log-odds of one class over another.

        A token that spans several words is shared equally among them. So is the vote on whether the text is missing.
        """
        words, forms = compiled.trace_tokens(text_of(cell))
        margins = dict.fromkeys(words, 0.0)
        for form, tokens in enumerate(forms):
            scores = self.score_tokens(form, np.array([key for key, _, _ in tokens], np.uint32))
            if scores is None or not self.column_weights[0]:
                continue
            ours, theirs = scores[:, chosen], scores[:, rival]
            leads = np.subtract(ours, theirs, out=np.zeros(len(ours)), where=ours != theirs)  # Equal infinities give 0.
            for (_, first, last), lead in zip(tokens, (leads * self.column_weights[0]).tolist(), strict=True):
                for word in words[first : last + 1]:
                    margins[word] += lead / (last + 1 - first)
        rest = margin - sum(margins.values())
        if not VOTE_ROUNDING < abs(rest) < math.inf:  # An unknown word then keeps a vote of exactly 0.
            return margins
        return {word: own + rest / len(margins) for word, own in margins.items()}

    def marginal(self, known: list[int]) -> None:
        """Return None, because a marginal is taken at numbers, and no number stands for a text."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WordLookup(TextLookup):
    """A text's score is the sum of its words' entries."""

    vocabulary: compiled.Vocabulary
    table: Array  # (n_words + 1, n_classes) log probabilities. The first row is for unknown words.

    def score_rows(self, rows: Table) -> Array:
        return self.vocabulary.sums(*rows.words(int(self.columns[0])), self.table)

    def text_scorer(self) -> compiled.TextScorer:
        return compiled.WordScorer(self.vocabulary, self.table)

    def score_tokens(self, form: int, keys: Array) -> Array | None:
        return None if form else self.vocabulary.sums(np.arange(len(keys) + 1, dtype=np.int64), keys, self.table)

    def class_distances(self, priors: Array, total_weight: float) -> Array:
        """Return the distance between the classes' distributions of a single word, shape (1,)."""
        possible = priors > 0
        return hellinger_parts(np.exp(self.table[1:].T[possible]), priors[possible]).sum(keepdims=True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScopeLookup(WordLookup):
    """A text's scores for `score_samples`, which scores only tables. cgnb/_families/scope.py gives the reasons.

    The table has log ratios. The classes keep the differences between their sums, but the total over the classes is
    divided by the text's length.
    """

    log_priors: Array  # (n_classes,). A class that has no words, and so no say in the total, has minus infinity.

    def score_rows(self, rows: Table) -> Array:
        scores = super().score_rows(rows)
        joint = scores + self.log_priors
        best = joint.max(axis=1, keepdims=True)
        joint -= best
        totals = best + np.log(np.exp(joint, out=joint).sum(axis=1, keepdims=True))
        scores -= totals
        scores[:, self.log_priors == -np.inf] = 0
        scores += totals / (rows.words(int(self.columns[0])).lengths[:, None] + 1)  # The prior counts as one word.
        return scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TokenLookup(TextLookup):
    """A text's score is a weighted mean of the votes of its words, its pairs of words and its 4-grams.

    src/score/token_votes.pyx says what each vote is. A form whose share is 0 has no table, and is not looked for.
    """

    tables: tuple[compiled.TokenTable | None, ...]
    shares: tuple[float, ...]
    n_classes: int
    word_counts: tuple[Array, Array]  # These are the keys and the counts that the table of words is built from.

    def score_rows(self, rows: Table) -> Array:
        scores, forms = np.zeros((rows.n_rows, self.n_classes)), self.read_tokens(rows, self.shares)
        for table, share, tokens in zip(self.tables, self.shares, forms, strict=False):
            if table is not None:
                table.add_rows(*tokens, share, scores)
        return scores

    def text_scorer(self) -> compiled.TextScorer:
        return compiled.TokenScorer(self.tables, self.shares, self.n_classes)

    def score_tokens(self, form: int, keys: Array) -> Array | None:
        if (table := self.tables[form]) is None:
            return None
        distinct, places, repeats = np.unique(keys, return_inverse=True, return_counts=True)
        return (table.split_vote(distinct) * (self.shares[form] / repeats[:, None]))[places]

    def class_distances(self, priors: Array, total_weight: float) -> Array:
        """Return the distance between the classes' distributions of a single word, shape (1,).

        It is the sum of `hellinger_parts`, taken over only the words that each class has.
        """
        keys, counts = self.word_counts
        classes = keys.astype(np.uint32)  # A key has the class in its low 32 bits, and the word above them.
        _, words = np.unique(keys >> np.uint64(32), return_inverse=True)
        counts = counts / counts.max()
        totals = np.bincount(classes, counts, len(priors))
        mean_roots = np.bincount(words, priors[classes] * np.sqrt(counts / totals[classes]))
        return np.array([max(priors[totals > 0].sum() ** 2 - mean_roots @ mean_roots, 0) / 2])
