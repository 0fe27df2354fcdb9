"""What held-out rows taught a model about its own votes."""

from __future__ import annotations

from typing import NamedTuple

from .._data.checks import Array
from .._statistics.base import widened
from .._storage.state import State
from .._terms.base import Term


class Calibration(NamedTuple):
    weights: Array  # of each vote: the columns', and then the named terms'
    biases: Array  # added to each class's log prior

    def weighted(self, terms: list[Term], n_features: int) -> list[Term]:
        named = iter(self.weights[n_features:].tolist())
        return [term.weighted(next(named) if term.name else self.weights[term.columns]) for term in terms]

    def with_classes(self, places: list[int], n_classes: int) -> Calibration:
        return self._replace(biases=widened(self.biases, places, n_classes))

    def dump(self, state: State) -> None:
        state.put("vote_weights", self.weights)
        state.put("biases", self.biases)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_votes: int) -> Calibration:
        return cls(state.floats("vote_weights", (n_votes,)), state.floats("biases", (n_classes,), signed=True))
