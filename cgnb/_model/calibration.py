"""The weights and biases that held-out rows gave a model's votes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._encoding.encoder import Encoder
from .._statistics.base import widened
from .._storage.state import State
from .._terms.base import Term
from .._terms.lookup import CategoryLookup
from .._terms.transforms import IS_MISSING
from .corrections import Corrections

# A weight keeps this many bits. That costs no accuracy, and one row seldom moves it, so it tells nothing of that row.
BITS = 7


def _round_to_bits(values: Array, least_size: float = 0) -> Array:
    """Round to `BITS` bits. A value that is below the mean size, or below the least, is rounded as that would be."""
    sizes = np.maximum(np.abs(values), max(np.abs(values).mean(), least_size))
    exponents = np.frexp(sizes)[1] - BITS
    return np.ldexp(np.round(np.ldexp(values, -exponents)), exponents)


class Calibration(NamedTuple):
    weights: Array  # There is one for each vote: the columns' come first, and then the named terms'.
    biases: Array  # One is added to each class's log prior.
    missing_votes: Array | None = (
        None  # Classes x columns x 2: the votes of a cell that is present, and of a missing one.
    )
    value_weights: Array | None = None  # There is one for each column's vote by exact value, if any has one.
    corrections: Corrections | None = None
    is_clock: Array | None = None  # There is one for each column, if any is a clock.

    @classmethod
    def rounded(cls, weights: Array, biases: Array, value_weights: Array | None = None) -> Calibration:
        """Return those weights and biases with too few digits to tell anything of one row."""
        return cls(
            _round_to_bits(weights),
            _round_to_bits(biases, 1),
            None,
            None if value_weights is None else _round_to_bits(value_weights, 1),
        )

    def missing_terms(self) -> list[Term]:
        if self.missing_votes is None:
            return []
        columns = np.flatnonzero(self.missing_votes.any(axis=(0, 2)))
        return [
            CategoryLookup(
                columns=columns, transform=IS_MISSING, tables=tuple(self.missing_votes[:, j].T for j in columns)
            )
        ]

    def weighted(self, terms: list[Term], encoder: Encoder) -> list[Term]:
        """Return those terms with their weights, and then the missing values' votes and the corrections."""
        named, weighted = iter(self.weights[encoder.schema.n_features :].tolist()), []
        for term in terms + self.missing_terms():
            if term.is_second_vote:  # It has its own weights already.
                weighted.append(term)
            else:
                weighted.append(term.weighted(next(named) if term.name else self.weights[term.columns]))
        # The corrections lapse if one of their columns has since become another kind.
        if self.corrections and all(encoder.encodings[j].kind == "kernel" for j in self.corrections.columns.tolist()):
            weighted.append(self.corrections.term())
        return weighted

    def with_classes(self, places: list[int], n_classes: int) -> Calibration:
        biases = widened(self.biases, places, n_classes)
        missing_votes = None if self.missing_votes is None else widened(self.missing_votes, places, n_classes)
        corrections = self.corrections and self.corrections.with_classes(places, n_classes)
        return self._replace(biases=biases, missing_votes=missing_votes, corrections=corrections)

    def dump(self, state: State) -> None:
        state.put("vote_weights", self.weights)
        state.put("biases", self.biases)
        if self.missing_votes is not None:
            state.put("gap_votes", self.missing_votes)
        if self.value_weights is not None:
            state.put("value_weights", self.value_weights)
        if self.corrections is not None:
            self.corrections.dump(state.section("corrections"))
        if self.is_clock is not None:
            state.put("is_clock", self.is_clock.astype(float))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int, n_votes: int) -> Calibration:
        weights, biases = state.floats("vote_weights", (n_votes,)), state.floats("biases", (n_classes,), signed=True)
        missing_votes = (
            state.floats("gap_votes", (n_classes, n_features, 2), signed=True) if state.has("gap_votes") else None
        )
        value_weights = state.floats("value_weights", (n_features,)) if state.has("value_weights") else None
        section = state.section("corrections")
        corrections = Corrections.restore(section, n_classes, n_features) if section.has("columns") else None
        is_clock = state.floats("is_clock", (n_features,)) > 0 if state.has("is_clock") else None
        return cls(weights, biases, missing_votes, value_weights, corrections, is_clock)
