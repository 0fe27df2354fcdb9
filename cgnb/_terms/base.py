"""The base class of all terms, the records that it uses, and the term that learns one row at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .transforms import IDENTITY, Transform

CURVE_POINTS = 129  # A plotted curve has this many points: 16 for each standard deviation, which looks smooth.


class Context(NamedTuple):
    """The use for which a term is compiled."""

    class_weights: Array  # (n_classes,). A class of weight 0 takes no part, and a term's values for it mean nothing.
    n_features: int
    skips_missing: bool = False  # If true, NaN is a missing value. Otherwise it is an error.
    sparse: bool = False  # If true, the rows come from a sparse matrix.
    joint: bool = False  # If true, the scores keep the parts that are the same in every class.
    votes: bool = False  # If true, each column keeps its own constants, so that its vote can be shown.
    ranges: Array | None = None  # (n_features, 2). A value outside [low, high) is treated as missing.


class Link(NamedTuple):
    """A function that limits how strongly a term can speak against a class.

    Let g be the best class's score minus this class's score. The link gives -g, or -2 log(1 + g) if it is logarithmic.
    """

    largest_shortfall: float  # g is capped at this value.
    logarithmic: bool


class Outline(NamedTuple):
    """The values of one column that are worth drawing."""

    points: Array
    quantity: str  # This names the vertical axis, as "density" or "probability" does.
    bars: bool = False
    labels: list[object] | None = None  # These label the bars, where the points themselves do not.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Term(ABC):
    """Each class's log-likelihood of some columns, as plain data with no prior in it. A missing value adds nothing.

    Most terms are a sum over their columns, and each column may have its own weight. A term with a `link` is instead
    one vote, called `name`. Its class scores pass through the link before they are weighted, and it replaces a missing
    value by its column's origin.

    Below, a column's "position" is its index in `columns`.
    """

    columns: Array  # (n_columns,). These are the columns' indices in a row of X.
    transform: Transform = IDENTITY
    weight: float | Array = 1.0  # This is one number, or one for each column.
    name: str | None = None
    link: Link | None = None
    is_second_vote: bool = False  # If true, it adds to votes that its columns already have, with weights of its own.

    reads_text: ClassVar[bool] = False  # If true, its column holds text and not numbers.

    @abstractmethod
    def compile(self, context: Context) -> compiled.Term:
        """Return the compiled object that computes this term. `folded_weight` is multiplied into its parameters."""

    # A form overrides those of the following methods that have a meaning for it.

    def select(self, positions: list[int]) -> Self:
        """Return the term of only the columns at those positions. The caller then sets `columns` and `weight`."""
        raise TypeError(f"A {type(self).__name__} term cannot be split by column.")

    def outline(self, class_weights: Array) -> Outline:
        """Return the values at which to plot this term, which must have one column."""
        raise TypeError(f"A {type(self).__name__} term cannot be plotted.")

    def class_distances(self, priors: Array, total_weight: float) -> Array | None:
        """Return how far apart the classes are in each column, shape (n_columns,), or None if there is no formula.

        The distance is that of `hellinger_parts`. `total_weight` is the weight of all the training rows.
        """
        return None

    def bin_log_ratios(self, position: int) -> Array | None:
        """Return log(a class's density / all rows' density), shape (n_classes, n_bins), if that column has bins."""
        return None

    def n_categories(self, position: int) -> int | None:
        """Return the number of categories in that column, or None if this term does not read it as categories."""
        return None

    def unseen_category_terms(self, n_rows: float) -> list[Term]:
        """Return the terms that make a category unlikely if it was in none of the `n_rows` training rows."""
        return []

    def list_used_categories(self, sizes: list[int]) -> Iterator[tuple[int, Iterable[int]]]:
        """Yield each column, with the codes of the categories that can change a score. Column j has sizes[j] in all."""
        for j in self.columns.tolist():
            yield j, range(sizes[j])

    # The remaining methods serve every form.

    @property
    def folded_weight(self) -> float | Array:
        """Return the weight that can be multiplied into the parameters. That is 1 if a link must be applied first."""
        return self.weight if self.link is None else 1.0

    @property
    def column_weights(self) -> Array:
        """Return `folded_weight` for each column, shape (n_columns,)."""
        return np.zeros(len(self.columns)) + self.folded_weight

    def apply_weights(self, factor: float | Array) -> Self:
        """Return this term times a factor, which is one number or has one for each column."""
        return replace(self, weight=self.weight * factor)

    def marginal(self, known: list[int]) -> Self | None:
        """Return this term for rows that hold only the `known` columns, followed by one missing value.

        Return None if it reads none of those columns.
        """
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


def hellinger_parts(masses: Array, priors: Array) -> Array:
    """Return each outcome's part of the distance between the classes, shape (n_outcomes,).

    The distance is the squared Hellinger distance, summed over unordered pairs of classes with each pair weighted by
    its two priors. An outcome's part equals half the variance, over the classes, of the square root of its probability.
    `masses` holds the probabilities, shape (n_classes, n_outcomes).
    """
    roots = np.sqrt(masses) - np.sqrt(masses[0])  # Subtracting one class makes equal classes give exactly 0.
    return priors @ (roots - priors @ roots) ** 2 / 2


def hellinger_distance(masses: Array, priors: Array) -> float:
    """Return the sum of `hellinger_parts`, after scaling each class's masses to add up to 1."""
    totals = np.maximum(masses.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return float(hellinger_parts(masses / totals, priors).sum())


def times_weight(values: Array, weight: float | Array) -> Array:
    """Return a contiguous array of each row of `values` times its weight. A weight of 0 turns even infinity into 0."""
    if isinstance(weight, float) and weight == 1:
        return np.ascontiguousarray(values)
    factors = np.reshape(weight, (-1, 1))
    return np.ascontiguousarray(np.where(factors == 0, 0, values) * factors)


def points_around(means: Array, deviations: Array) -> Array:
    """Return ascending points that cover four standard deviations on each side of each mean."""
    return np.unique(means[:, None] + deviations[:, None] * np.linspace(-4, 4, CURVE_POINTS))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Live(Term):
    """A term that learns one row at a time, in place. Its compiled forms are in src/live.

    It scores a row directly from a draft's statistics, and gives the same score as the ordinary term built from them.
    """

    form: type[compiled.LiveTerm]
    statistics: object  # The compiled form changes these in place.
    parameters: object = None  # This is a named tuple of whatever else the form needs.

    def compile(self, context: Context) -> compiled.Term:
        return self.form(self, context, self.statistics, self.parameters)
