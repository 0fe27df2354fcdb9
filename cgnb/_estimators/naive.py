"""What follows from scoring each feature on its own: votes that explain an answer, and a picture of each feature."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .._data.checks import Array
from .._data.tables import PART_CELLS, Table
from .._likelihoods.snapshot import LABELS, S, Snapshot
from .base import Estimator

if TYPE_CHECKING:
    from .explanation import Explanation

N = TypeVar("N", bound="NaiveSnapshot[Any]")

MAX_VOTES = 2**30
CURVE_POINTS = 129


class Profile(NamedTuple):
    """One feature's distribution in each class: curves over `x`, or bars for `levels`."""

    heights: Array  # classes x points
    measure: str = "probability"
    x: Array | None = None
    levels: list[Any] | None = None


class NaiveSnapshot(Snapshot[S]):
    temperature = 1.0

    def terms(self, block: Array, columns: Any) -> Array:
        """Rows x columns x classes log-likelihoods, give or take what all classes share. 0 for a skipped cell."""
        raise NotImplementedError

    def profile(self, j: int) -> Profile:
        raise NotImplementedError

    def votes(self, block: Array, columns: Any) -> Array:
        """The terms less their mean over the classes that have weight. An impossible value keeps minus infinity."""
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.where(self.alive > 0, self.terms(block, columns), 0)
            counted = (terms > -np.inf) & (self.alive > 0)
            shares = terms / np.maximum(counted.sum(axis=2, keepdims=True), 1)
            votes = terms - counted * shares.sum(axis=2, where=counted, keepdims=True)
            votes[np.isneginf(self.log_priors + votes.sum(axis=1)).all(axis=1)] = 0  # such a row gets the prior
        return votes / self.temperature

    def marginal_scores(self, block: Array, columns: list[int]) -> Array:
        return self.log_priors / self.temperature + self.votes(block, columns).sum(axis=1)

    def explain(self, table: Table, n_jobs: int | None) -> Explanation:
        from .explanation import Explanation

        shape = table.n_rows, table.n_cols, len(self.schema.classes)
        if shape[0] * shape[1] * shape[2] > MAX_VOTES:
            raise ValueError(f"Explain fewer rows at a time: rows x features x classes is {shape}, over 2^30 values.")
        self.answer(table, LABELS, n_jobs)  # refuses what prediction does
        values = np.empty(shape)
        for start, block in self.numbers(table).blocks(PART_CELLS // shape[2]):
            votes = values[start : start + len(block)] = self.votes(block, slice(None))
            for i, j, _ in np.argwhere(~(votes < np.inf))[:1]:
                raise ValueError(f"X is too large at {table.place(start + i, j)}: its votes overflow float64.")
        return Explanation(values, self.log_priors / self.temperature, self.names, self.schema.classes.array.copy())


class NaiveEstimator(Estimator[N]):
    def explain(self, X: Any) -> Explanation:
        """Each feature's vote for each class: softmax(base_values + values.sum(axis=1)) is `predict_proba`."""
        model = self._model
        return model.explain(model.accept(X), self.n_jobs)
