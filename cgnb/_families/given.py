"""The parameters that a model may be given, which do not follow from its statistics.

A model has at most one of these four records, in `Model.given`. It drops the record when it learns or forgets rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array, Settings
from .._storage.state import State

LEAST_TEMPERATURE = 1e-300  # Scores are divided by the temperature, so its reciprocal must be a finite float64.


class GivenNormals(NamedTuple):
    """The parameters of a GaussianNB that was made by `from_parameters` or `from_sklearn`."""

    means: Array  # (n_classes, n_features)
    variances: Array  # (n_classes, n_features). They include `epsilon`.
    epsilon: Array  # (n_features,)
    priors: Array  # (n_classes,)


class SmoothingSearch(NamedTuple):
    """The results of GaussianNBCV's search for the best smoothing and temperature."""

    candidates: list[Settings]  # Each holds arguments of GaussianNB.
    temperatures: Array  # (n_candidates,). This is each candidate's best temperature.
    losses: Array  # (n_candidates,). This is its held-out log loss at that temperature.
    biases: Array | None = None  # (n_classes,). Format 1 also tempered the priors, which these additions reproduce.

    @property
    def best(self) -> int:
        """Return the index of the candidate with the lowest loss."""
        return int(np.argmin(self.losses))

    @property
    def results(self) -> dict[str, object]:
        """Return the search as the dict that `cv_results_` shows."""
        names, losses = self.candidates[0], self.losses
        return {
            "params": self.candidates,
            **{f"param_{name}": np.array([params[name] for params in self.candidates], object) for name in names},
            "temperature": self.temperatures,
            "mean_test_score": -losses,
            "rank_test_score": np.searchsorted(np.sort(losses), losses) + 1,
        }


class StoredDensities(NamedTuple):
    """The kernel densities of a model from an old file, which today's bins would not reproduce."""

    curves: State  # The kernel family reads and checks these arrays, since only it knows its columns.


class EvenKnots(NamedTuple):
    """A mark on a model from format 3, which smoothed a stated bandwidth on even knots however many that took."""

    even_knots: bool = True


Given = GivenNormals | SmoothingSearch | StoredDensities | EvenKnots


def dump_given(given: Given, state: State) -> None:
    """Write the record into the state. A field's name is also its stored name."""
    if isinstance(given, StoredDensities):
        state.update(given.curves)
        return
    for name, value in given._asdict().items():
        if value is not None:
            state.put(name, value)


def restore_given(state: State, n_classes: int, n_features: int) -> Given | None:
    """Read and check what `dump_given` wrote. Return None if the state is empty."""
    contents = state.extract()
    if contents is None:
        return None
    if state.has("means"):
        return GivenNormals(
            means=state.floats("means", (n_classes, n_features), signed=True),
            variances=state.floats("variances", (n_classes, n_features)),
            epsilon=state.floats("epsilon", (n_features,)),
            priors=state.floats("priors", (n_classes,)),
        )
    if state.has("candidates"):
        candidates = state.value("candidates", list)
        temperatures = state.floats("temperatures", (len(candidates),))
        is_valid = bool(candidates) and temperatures.min() > LEAST_TEMPERATURE
        state.require(is_valid, "no candidates, or a temperature of 0")
        biases = state.floats("biases", (n_classes,), signed=True) if state.has("biases") else None
        return SmoothingSearch(candidates, temperatures, state.floats("losses", (len(candidates),)), biases)
    if state.has("even_knots"):
        return EvenKnots()
    state.require(state.has("knots"), "given parameters of no known sort")
    return StoredDensities(contents)
