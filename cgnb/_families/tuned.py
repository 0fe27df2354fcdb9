"""The family of GaussianNBCV: normal columns, with the smoothing and the temperature that a search chose."""

from __future__ import annotations

from .._data.checks import Settings, check_choice, check_number, or_auto
from .._terms.base import Term
from .base import lazy
from .gaussian import RULES, Gaussian, Smoothing
from .given import SmoothingSearch


class TunedGaussian(Gaussian):
    """The Gaussian family with the best candidate's smoothing, whose scores are divided by its temperature."""

    @lazy
    def search(self) -> SmoothingSearch:
        """Return the search that is kept with the model."""
        search = self.background.given
        if not isinstance(search, SmoothingSearch):
            raise ValueError("it has no results of a search")
        return search._replace(candidates=[_check_candidate(**params) for params in search.candidates])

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
        return [term.apply_weights(1 / self.temperature) for term in self.terms]


def _check_candidate(smoothing: object, var_smoothing: object, pooling: object) -> Settings:
    """Return a stored candidate's settings, checked as GaussianNB would check them."""
    return {
        "smoothing": check_choice("smoothing", smoothing, tuple(RULES)),
        "var_smoothing": or_auto(check_number, "var_smoothing", var_smoothing),
        "pooling": check_number("pooling", pooling, 1),
    }
