"""What all forms of term share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .transforms import IDENTITY, Transform

CURVE_POINTS = 129  # for each class, in a picture


class Context(NamedTuple):
    """What a term is compiled for."""

    class_weights: Array  # positive for the classes that take part; a term's values for the others mean nothing
    n_features: int
    skips_missing: bool = False  # whether NaN is a missing value, or an error
    sparse: bool = False
    joint: bool = False  # keep what is the same in every class
    votes: bool = False  # keep each column's constants apart
    ranges: Array | None = None  # columns x 2. A value below the first, or from the second on, is taken for missing


class Link(NamedTuple):
    """Softens a term. With g for the best class's score less this class's, it gives -g, or -2 log(1 + g)."""

    largest_shortfall: float  # g stops here
    logarithmic: bool


class Outline(NamedTuple):
    """The values of one column that are worth drawing."""

    points: Array
    quantity: str  # what a class's likelihood there is: "density" or "probability", say
    bars: bool = False
    labels: list[object] | None = None  # of the bars, if not the points themselves


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Term:
    """Each class's log-likelihood of some columns, as plain data with no prior in it. A missing value adds nothing.

    Most terms are a sum over their columns, and each column may have its own weight. A term with a `link` is instead
    one vote, called `name`: its class scores pass through the link before the weight, and a missing value stands at the origin.
    """

    columns: Array  # their places in a row
    transform: Transform = IDENTITY
    weight: float | Array = 1.0
    name: str | None = None
    link: Link | None = None
    is_second_vote: bool = False  # whether it adds to its columns' own votes, with weights of its own

    def compile(self, context: Context) -> compiled.Term:
        """The form's scorer. `weight` is folded into it, unless it follows a link."""
        raise NotImplementedError

    def select(self, positions: list[int]) -> Self:
        """The term of its columns at those positions alone. The caller sets `columns` and `weight`."""
        raise NotImplementedError

    def outline(self, class_weights: Array) -> Outline:
        """Of a term of one column."""
        raise NotImplementedError

    @property
    def folded_weight(self) -> float | Array:
        return self.weight if self.link is None else 1.0

    @property
    def column_weights(self) -> Array:
        return np.zeros(len(self.columns)) + self.folded_weight

    def weighted(self, factor: float | Array) -> Self:
        """`factor` is a number, or has one for each of this term's columns."""
        return replace(self, weight=self.weight * factor)

    def marginal(self, known: list[int]) -> Self | None:
        """The term for rows that hold only the `known` columns, and then one missing value. None if it reads none of them."""
        places = np.full(len(self.columns), len(known))
        for place, column in enumerate(known):
            places[self.columns == column] = place
        if self.link is not None:
            return replace(self, columns=places)
        positions = np.flatnonzero(places < len(known)).tolist()
        if not positions:
            return None
        weight = self.weight[positions] if isinstance(self.weight, np.ndarray) else self.weight
        return replace(self.select(positions), columns=places[positions], weight=weight)


def times_weight(values: Array, weight: float | Array) -> Array:
    """Contiguous rows of `values`, each times its weight. A weight of 0 silences even an infinite value."""
    if isinstance(weight, float) and weight == 1:
        return np.ascontiguousarray(values)
    factors = np.reshape(weight, (-1, 1))
    return np.ascontiguousarray(np.where(factors == 0, 0, values) * factors)


def around(means: Array, deviations: Array) -> Array:
    """Ascending points within four deviations of each mean."""
    return np.unique(means[:, None] + deviations[:, None] * np.linspace(-4, 4, CURVE_POINTS))
