"""The family of GaussianNBCV: normal columns, with the smoothing and the temperature that a search chose."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array, Settings, choice, number, or_auto
from .._storage.state import State
from .._terms.base import Term
from .base import lazy
from .gaussian import RULES, Gaussian, Smoothing


class SmoothingSearch(NamedTuple):
    """The outcome of GaussianNBCV's search, with one entry in each field for each candidate."""

    candidates: list[Settings]  # Arguments for GaussianNB.
    temperatures: Array  # Each candidate's best temperature.
    losses: Array

    @property
    def best(self) -> int:
        """Return the position of the candidate with the least held-out loss."""
        return int(np.argmin(self.losses))

    @property
    def results(self) -> dict[str, object]:
        """Return the search in the form of scikit-learn's `cv_results_`."""
        names, losses = self.candidates[0], self.losses
        return {
            "params": self.candidates,
            **{f"param_{name}": np.array([params[name] for params in self.candidates], object) for name in names},
            "temperature": self.temperatures,
            "mean_test_score": -losses,
            "rank_test_score": np.searchsorted(np.sort(losses), losses) + 1,
        }

    def as_given(self) -> State:
        return State({"candidates": self.candidates}, {"temperatures": self.temperatures, "losses": self.losses})


class TunedGaussian(Gaussian):
    """The Gaussian family with the best candidate's smoothing, whose scores are divided by its temperature."""

    @lazy
    def search(self) -> SmoothingSearch:
        """Return the search that is kept with the model."""
        given = self.background.given or State({}, {})
        candidates = [_check_candidate(**params) for params in given.value("candidates", list)]
        temperatures, losses = (given.floats(name, (len(candidates),)) for name in ("temperatures", "losses"))
        given.require(bool(candidates) and temperatures.min() > 1e-300, "no candidates, or a temperature of 0")
        return SmoothingSearch(candidates, temperatures, losses)

    @property
    def best_params(self) -> Settings:
        return self.search.candidates[self.search.best]

    @property
    def temperature(self) -> float:
        return float(self.search.temperatures[self.search.best])

    @property
    def smoothing(self) -> Smoothing:
        return Smoothing.of(self.best_params)

    @lazy
    def posterior_terms(self) -> list[Term]:
        return [term.weighted(1 / self.temperature) for term in self.terms]


def _check_candidate(smoothing: object, var_smoothing: object, pooling: object) -> Settings:
    """Return a stored candidate's settings, checked as GaussianNB would check them."""
    return {
        "smoothing": choice("smoothing", smoothing, tuple(RULES)),
        "var_smoothing": or_auto(number, "var_smoothing", var_smoothing),
        "pooling": number("pooling", pooling, 1),
    }
