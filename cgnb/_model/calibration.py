"""What WeightedNB learns from held-out rows: a weight for each vote, a bias for each class, and small corrections."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._data.words import FORMS
from .._encoding.encoder import Encoder
from .._statistics.base import reposition
from .._storage.state import State
from .._terms.base import Term
from .._terms.lookup import CategoryLookup, KnotLookup
from .._terms.transforms import IS_MISSING
from .clocks import Clocks

# A weight is rounded to this many bits, or about 1%. That costs no accuracy, and hides the effect of any one row.
BITS = 7


def _round_to_bits(values: Array, least_size: float = 0) -> Array:
    """Return the values rounded to `BITS` significant bits.

    Small values are rounded as coarsely as the mean magnitude, or as `least_size` if that is larger.
    """
    sizes = np.maximum(np.abs(values), max(np.abs(values).mean(), least_size))
    exponents = np.frexp(sizes)[1] - BITS
    return np.ldexp(np.round(np.ldexp(values, -exponents)), exponents)


class Corrections(NamedTuple):
    """Small changes to the shapes of some numeric columns' votes, which cgnb/_tuning/corrections.py learns.

    Each is added to a class's score. It is linear between three knots, and constant beyond them.
    """

    columns: Array
    knots: Array  # (n_columns, 3), ascending.
    scores: Array  # (n_columns, 3, n_classes)

    def term(self) -> Term:
        """Return the term that adds the corrections."""
        n_columns = len(self.columns)
        return KnotLookup(
            columns=self.columns,
            tables=tuple(self.scores),
            knots=tuple(self.knots),
            origins=np.zeros(n_columns),
            steps=np.ones(n_columns),
            per_interval=np.ones(n_columns, bool),
            is_density=False,
            is_second_vote=True,
        )

    def move_classes(self, places: list[int], n_classes: int) -> Corrections:
        """Return the corrections for `n_classes` classes, in which class c becomes class places[c]."""
        return self._replace(scores=reposition(self.scores, places, n_classes, axis=2))

    def dump(self, state: State) -> None:
        """Write the corrections into the state."""
        state.put("columns", self.columns.astype(float))
        state.put("knots", self.knots)
        state.put("scores", self.scores)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Corrections:
        """Read and check what `dump` wrote."""
        columns = state.floats("columns", (None,))
        knots = state.floats("knots", (len(columns), 3), signed=True)
        is_valid = len(columns) and np.isin(columns, range(n_features)).all() and (knots[:, :-1] < knots[:, 1:]).all()
        state.require(bool(is_valid), "invalid corrections")
        return cls(columns.astype(int), knots, state.floats("scores", (len(columns), 3, n_classes), signed=True))


class Calibration(NamedTuple):
    """The learned weights and biases of a model's votes, and what else was learned with them."""

    weights: Array  # (n_votes,). The columns' weights come first, and then those of the named terms.
    biases: Array  # (n_classes,). They are added to the log priors.
    missing_votes: Array | None = None  # (n_classes, n_features, 2): the votes of a present and of a missing value.
    value_weights: Array | None = None  # (n_features,). They weight the columns' votes by exact value.
    corrections: Corrections | None = None
    clocks: Clocks | None = None
    token_shares: Array | None = None  # (n_features, 3): the shares of words, pairs and 4-grams in a text's vote.

    @classmethod
    def round_from(cls, weights: Array, biases: Array, value_weights: Array | None = None) -> Calibration:
        """Return a calibration with those weights and biases, rounded so that they reveal nothing about one row."""
        return cls(
            _round_to_bits(weights),
            _round_to_bits(biases, 1),
            None,
            None if value_weights is None else _round_to_bits(value_weights, 1),
        )

    def with_token_shares(self, shares: Array | None) -> Calibration:
        """Return the calibration with those shares of the forms of token, rounded as the weights are."""
        return self._replace(token_shares=None if shares is None else np.round(shares * 2**BITS) / 2**BITS)

    def blend_token_shares(self, others: Calibration, share: float) -> Array | None:
        """Return the shares of the forms of token once their weights have moved that share of the way to the others."""
        if self.token_shares is None or others.token_shares is None or share == 1:
            return others.token_shares if share == 1 or self.token_shares is None else self.token_shares
        n_features = len(self.token_shares)
        weights = (1 - share) * self.weights[:n_features, None] * self.token_shares
        weights += share * others.weights[:n_features, None] * others.token_shares
        totals = weights.sum(axis=1, keepdims=True)
        return weights / np.where(totals > 0, totals, 1)

    def hand_to_columns(self, n_features: int) -> Calibration:
        """Return the calibration of a model that has lost its named terms, with their weight given to the columns.

        Beside such terms the columns often have next to no weight, and alone would say little more than the priors.
        Each gets the lost weight over the root of their number, which is midway between independent columns and copies.
        """
        own, lost = np.split(self.weights, [n_features])
        return self._replace(weights=own + lost.sum() / np.sqrt(n_features))

    def missing_terms(self) -> list[Term]:
        """Return the term that scores whether each value is missing, in a list that is empty if there is no need."""
        if self.missing_votes is None:
            return []
        columns = np.flatnonzero(self.missing_votes.any(axis=(0, 2)))
        return [
            CategoryLookup(
                columns=columns, transform=IS_MISSING, tables=tuple(self.missing_votes[:, j].T for j in columns)
            )
        ]

    def apply_weights(self, terms: list[Term], encoder: Encoder) -> list[Term]:
        """Return the terms times their weights, followed by the missing values' votes and the corrections."""
        named_weights = iter(self.weights[encoder.schema.n_features :].tolist())
        weighted = []
        for term in terms + self.missing_terms():
            if term.is_second_vote:  # It has its own weights already.
                weighted.append(term)
            elif term.name:
                weighted.append(term.apply_weights(next(named_weights)))
            else:
                weighted.append(term.apply_weights(self.weights[term.columns]))
        # The corrections are dropped if one of their columns has since become another kind.
        if self.corrections and all(encoder.encodings[j].kind == "kernel" for j in self.corrections.columns.tolist()):
            weighted.append(self.corrections.term())
        return weighted

    def move_classes(self, places: list[int], n_classes: int) -> Calibration:
        """Return the calibration for `n_classes` classes, in which class c becomes class places[c]."""
        biases = reposition(self.biases, places, n_classes)
        missing_votes = None if self.missing_votes is None else reposition(self.missing_votes, places, n_classes)
        corrections = self.corrections and self.corrections.move_classes(places, n_classes)
        return self._replace(biases=biases, missing_votes=missing_votes, corrections=corrections)

    def dump(self, state: State) -> None:
        """Write the calibration into the state."""
        state.put("vote_weights", self.weights)
        state.put("biases", self.biases)
        if self.missing_votes is not None:
            state.put("gap_votes", self.missing_votes)
        if self.value_weights is not None:
            state.put("value_weights", self.value_weights)
        if self.token_shares is not None:
            state.put("token_shares", self.token_shares)
        if self.corrections is not None:
            self.corrections.dump(state.section("corrections"))
        if self.clocks is not None:
            self.clocks.dump(state)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int, n_votes: int) -> Calibration:
        """Read and check what `dump` wrote."""
        weights = state.floats("vote_weights", (n_votes,))
        biases = state.floats("biases", (n_classes,), signed=True)
        missing_votes = (
            state.floats("gap_votes", (n_classes, n_features, 2), signed=True) if state.has("gap_votes") else None
        )
        value_weights = state.floats("value_weights", (n_features,)) if state.has("value_weights") else None
        section = state.section("corrections")
        corrections = Corrections.restore(section, n_classes, n_features) if section.has("columns") else None
        clocks = Clocks.restore(state, n_features) if state.has("is_clock") else None
        token_shares = state.floats("token_shares", (n_features, len(FORMS))) if state.has("token_shares") else None
        return cls(weights, biases, missing_votes, value_weights, corrections, clocks, token_shares)
