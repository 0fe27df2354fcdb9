"""Rates how well a text suits the classes, which is what a text column adds to `score_samples`.

The probability of a text mostly measures its length, and how common its words are. So it is divided by its probability
under the words of all the classes together, and the log of that ratio is averaged over its words. The result is above 0
for words that belong together in one class, and below 0 for unknown words and for those that no one class explains.
"""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._terms.base import Term
from .._terms.text import ScopeLookup

ONCE = 1.5  # A word that weighs less than this many rows was seen once, to the nearest row.


def scope_terms(columns: Array, hashes: Array, counts: Array, log_priors: Array) -> list[Term]:
    """Return the term of one column, or none if no possible class has words there.

    `counts` is in rows, as classes x words, and `hashes` has those words' keys.
    """
    has_words = counts.any(axis=1)
    log_priors = np.where(has_words, log_priors, -np.inf)
    if not np.isfinite(log_priors).any():
        return []
    is_used = counts.any(axis=0)
    vocabulary = compiled.Vocabulary(hashes[is_used])
    table = np.zeros((vocabulary.size + 1, len(counts)))
    table[:, has_words] = _log_ratios(counts[np.ix_(has_words, is_used)]).T
    log_priors -= np.logaddexp.reduce(log_priors)
    return [ScopeLookup(columns=columns, vocabulary=vocabulary, table=table, log_priors=log_priors)]


def _log_ratios(counts: Array) -> Array:
    """Return the log of each word's probability in a class over its share in all classes, as classes x (1 + words).

    By Witten and Bell's rule, a class draws a word from all the classes' words as often as it has met a new one. The
    first column is for an unknown word. It is less likely still, by the share of the words that were seen only once.
    """
    totals, sizes = counts.sum(axis=0), counts.sum(axis=1, keepdims=True)
    n_distinct = np.minimum(counts, 1).sum(axis=1, keepdims=True)
    log_sizes = np.log(sizes + n_distinct)
    known = np.log(counts / totals * totals.sum() + n_distinct) - log_sizes
    share_seen_once = (totals[totals < ONCE].sum() + 1) / (np.where(totals < ONCE, totals, 1).sum() + 1)
    return np.hstack([np.log(n_distinct) - log_sizes + np.log(share_seen_once), known])
