"""This module casts the held-out votes of a text column's pairs of words and 4-grams, and turns weights into shares.

While the weights are fitted, a text column has three voters: its own, which has only its words, and two that follow
all the other voters. The column's weight is then the sum of the three. Since that also multiplies the vote on whether
the text is missing, each of the three includes that vote.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from .._data.checks import Array
from .._data.tables import Table
from .._data.words import EVEN_SHARES
from .._families.weighted_text import WeightedText
from .._model.missing_votes import missing_votes
from .._model.model import Model
from .votes import LARGEST_MARGIN, Votes

# A form of token loses its weight if it moves a class's score by less than this, as a standard deviation. That changes
# the log-loss by about a thousandth, which is not worth looking the tokens up for. Where no voter's effect reaches 1,
# as with very few rows, the bar is this share of the largest effect.
LEAST_EFFECT = 0.05


def find_text_columns(model: Model) -> Array:
    """Return the columns that have three forms of token, in ascending order."""
    return next((part.columns for part in model.parts if part.family is WeightedText), np.zeros(0, int))


def add_token_votes(blocks: Iterable[Votes], fold: Model, table: Table, rows: Array) -> Iterator[Votes]:
    """Yield each block with two more votes for each text column. They are of those ascending rows of the table."""
    [family] = (family for family in fold.families if isinstance(family, WeightedText))
    of_missing, extra = missing_votes(fold), []
    for position, j in enumerate(family.columns.tolist()):
        for form, tokens in enumerate(table.pairs_and_grams(j, True, True), 1):
            own, votes = tokens.take(rows), np.zeros((len(rows), len(fold.classes)))
            if (tabulated := family.tabulate(position, form)) is not None:
                tabulated.add_rows(*own, 1, votes)
            if of_missing is not None:
                votes += of_missing[:, j].T[(own.lengths == 0).astype(int)]
            votes -= votes.max(axis=1, keepdims=True)
            extra.append(np.maximum(votes, -LARGEST_MARGIN, out=votes).astype(np.float32).T)
    start = 0
    for block in blocks:
        stop = start + len(block.truth)
        yield block._replace(values=np.concatenate([block.values, [votes[:, start:stop] for votes in extra]]))
        start = stop


def share_weights(columns: Array, weights: Array, blocks: list[Votes], n_features: int) -> tuple[Array, Array]:
    """Return the text columns' weights, and every column's shares of the forms of token, shape (n_features, 3).

    `weights` has the weight of each voter of the blocks. A column whose weight is 0 has shares of 0.
    """
    voters = np.column_stack([columns, np.arange(len(weights) - 2 * len(columns), len(weights)).reshape(-1, 2)])
    variances = sum(block.gains()[1] for block in blocks) / sum(block.weights.sum() for block in blocks)
    effects = weights * np.sqrt(variances)
    kept = np.where(effects[voters] >= LEAST_EFFECT * min(effects.max(), 1), weights[voters], 0)
    totals, shares = kept.sum(axis=1), np.tile(EVEN_SHARES, (n_features, 1))
    shares[columns] = kept / np.where(totals > 0, totals, 1)[:, None]
    return totals, shares
