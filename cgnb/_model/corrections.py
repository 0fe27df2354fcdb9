"""Slight changes to the shapes of the numeric columns' votes, which cgnb/_tuning/corrections.py learns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._statistics.base import widened
from .._storage.state import State
from .._terms.base import Term
from .._terms.knots import KnotLookup


class Corrections(NamedTuple):
    """For each of some columns, what is added to each class's score: linear between three knots, and flat beyond."""

    columns: Array
    knots: Array  # Columns x 3, ascending.
    scores: Array  # Columns x 3 x classes.

    def term(self) -> Term:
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

    def with_classes(self, places: list[int], n_classes: int) -> Corrections:
        return self._replace(scores=widened(self.scores, places, n_classes, axis=2))

    def dump(self, state: State) -> None:
        state.put("columns", self.columns.astype(float))
        state.put("knots", self.knots)
        state.put("scores", self.scores)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Corrections:
        columns = state.floats("columns", (None,))
        knots = state.floats("knots", (len(columns), 3), signed=True)
        is_valid = len(columns) and np.isin(columns, range(n_features)).all() and (knots[:, :-1] < knots[:, 1:]).all()
        state.require(bool(is_valid), "invalid corrections")
        return cls(columns.astype(int), knots, state.floats("scores", (len(columns), 3, n_classes), signed=True))
