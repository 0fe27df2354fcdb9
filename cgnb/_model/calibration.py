"""What held-out rows taught a model about its own votes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array, number
from .._statistics.base import widened
from .._storage.state import State
from .._terms.base import Term
from .._terms.lookup import LevelLookup
from .._terms.transforms import GAP

BITS = 7  # of a weight. Rounding costs no accuracy, and one row seldom moves it, so it tells nothing of that row
COARSE_BITS = 3  # of the experience that is kept after forgetting


class Experience(NamedTuple):
    """The summed log-loss of the held-out rows so far, as a quadratic about its least point. No row is kept."""

    point: Array  # the weights of the votes, and then the biases of the classes
    gradient: Array
    curvature: Array  # a matrix, or only its diagonal if that would be large
    gains: Array  # of each vote alone over the priors, and the variances of those by chance
    variances: Array
    recent: Array  # how many of the last few rows each class had
    n_unused: float = 0.0  # rows since the point last became the model's weights

    @classmethod
    def blank(cls, n_votes: int, n_classes: int) -> Experience:
        point, votes = np.zeros(n_votes + n_classes), np.zeros(n_votes)
        return cls(point, point, point, votes, votes, np.zeros(n_classes))

    def faded(self, factor: float) -> Experience:
        gradient, curvature, gains = self.gradient * factor, self.curvature * factor, self.gains * factor
        return self._replace(gradient=gradient, curvature=curvature, gains=gains, variances=self.variances * factor**2)

    def with_classes(self, places: list[int], n_classes: int) -> Experience:
        n_votes = len(self.gains)
        moved, size = [*range(n_votes), *(place + n_votes * (place >= 0) for place in places)], n_votes + n_classes
        point, gradient, curvature = (widened(array, moved, size) for array in self[:3])
        if curvature.ndim == 2:
            curvature = widened(curvature, moved, size, axis=1)
        recent = widened(self.recent, places, n_classes)
        return self._replace(point=point, gradient=gradient, curvature=curvature, recent=recent)

    def coarse(self) -> Experience:
        """With too few digits to tell anything of a row that has been forgotten."""
        curvature, n_votes = rounded(self.curvature, COARSE_BITS), len(self.gains)
        if curvature.ndim == 2:  # rounding its root keeps it positive
            slight = np.diag(1e-9 * (1 + np.diag(self.curvature)))
            root = np.array([rounded(row, COARSE_BITS) for row in np.linalg.cholesky(self.curvature + slight)])
            curvature = root @ root.T
        gradient, gains, variances = (rounded(each, COARSE_BITS) for each in (self.gradient, *self[3:5]))
        point = np.concatenate([rounded(self.point[:n_votes], BITS), rounded(self.point[n_votes:], BITS, 1)])
        return Experience(point, gradient, curvature, gains, variances, 0 * self.recent, self.n_unused)


def rounded(values: Array, bits: int, least_size: float = 0) -> Array:
    """To so many bits. A value that is below the mean size, or the least, keeps no finer steps than that would."""
    sizes = np.maximum(np.abs(values), max(np.abs(values).mean(), least_size))
    exponents = np.frexp(sizes)[1] - bits
    return np.ldexp(np.round(np.ldexp(values, -exponents)), exponents)


class Calibration(NamedTuple):
    weights: Array  # of each vote: the columns', and then the named terms'
    biases: Array  # added to each class's log prior
    experience: Experience
    gap_votes: Array | None = None  # classes x columns x 2: of a cell that is present, and of a gap

    @classmethod
    def of(cls, experience: Experience) -> Calibration:
        """Until some vote has been tested, every weight is 1."""
        weights, biases = np.split(experience.point, [len(experience.gains)])
        weights = rounded(weights, BITS) if experience.variances.any() else np.ones(len(weights))
        return cls(weights, rounded(biases, BITS, 1), experience._replace(n_unused=0.0))

    def gap_terms(self) -> list[Term]:
        if self.gap_votes is None:
            return []
        columns = np.flatnonzero(self.gap_votes.any(axis=(0, 2)))
        return [LevelLookup(columns=columns, transform=GAP, tables=tuple(self.gap_votes[:, j].T for j in columns))]

    def weighted(self, terms: list[Term], n_features: int) -> list[Term]:
        """Those terms, and then those of the gaps."""
        named, terms = iter(self.weights[n_features:].tolist()), terms + self.gap_terms()
        return [term.weighted(next(named) if term.name else self.weights[term.columns]) for term in terms]

    def with_classes(self, places: list[int], n_classes: int) -> Calibration:
        biases = widened(self.biases, places, n_classes)
        gap_votes = None if self.gap_votes is None else widened(self.gap_votes, places, n_classes)
        return Calibration(self.weights, biases, self.experience.with_classes(places, n_classes), gap_votes)

    def after_forgetting(self) -> Calibration:
        """The weights stay, since they tell nothing of any one row."""
        return self._replace(experience=self.experience.coarse())

    def dump(self, state: State) -> None:
        state.put("vote_weights", self.weights)
        state.put("biases", self.biases)
        for name, value in self.experience._asdict().items():
            state.put(f"experience.{name}", value)
        if self.gap_votes is not None:
            state.put("gap_votes", self.gap_votes)

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int, n_votes: int) -> Calibration:
        section, size = state.section("experience"), n_votes + n_classes
        experience = Experience(
            section.floats("point", (size,), signed=True),
            section.floats("gradient", (size,), signed=True),
            section.floats("curvature", (size, size) if section.array("curvature").ndim == 2 else (size,), signed=True),
            section.floats("gains", (n_votes,), signed=True),
            section.floats("variances", (n_votes,)),
            section.floats("recent", (n_classes,)),
            number("n_unused", section.value("n_unused", float)),
        )
        weights, biases = state.floats("vote_weights", (n_votes,)), state.floats("biases", (n_classes,), signed=True)
        gap_votes = (
            state.floats("gap_votes", (n_classes, n_features, 2), signed=True) if state.has("gap_votes") else None
        )
        return cls(weights, biases, experience, gap_votes)
