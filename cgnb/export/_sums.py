"""What an export's terms add up to for a row: the classes' scores, and the reasons to refuse the row."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .._model.model import Model
from .._terms.base import Term
from .._terms.transforms import IS_MISSING
from ._graph import (
    Cellwise,
    Node,
    Numbers,
    as_index,
    clip,
    equal,
    max_classes,
    missing,
    sum_classes,
    sum_columns,
    total,
    where,
)
from ._inputs import Input
from ._transforms import FURTHEST, LARGEST, apply_transform, is_in_domain

# This many standard deviations is far beyond any data, and yet negligible beside the end of a `SafeRange`.
HUGE = 1e50
CLIPPED_PRODUCT = HUGE**2  # Only a product with a clipped cell comes to more.
LAST_BIT = 1e-9  # A logarithm's last bit may be worth this many deviations, since exports promise 1e-9.


class Winner:
    """The first class with the best score, as a `number` and as an `index`."""

    def __init__(self, scores: Node, top: Node) -> None:
        self.numbers = np.arange(scores.n_classes)[:, None]
        self.number = abs(max_classes(where(equal(scores, top), -self.numbers, 1 - scores.n_classes)))
        self.index = as_index(self.number)

    def pick(self, x: Node) -> Node:
        """Return the winner's row of x, of shape (1, columns)."""
        return sum_classes(where(equal(self.number, self.numbers), x, 0))


class Squares(NamedTuple):
    """A sum of squares that a term subtracts from the scores.

    Far from every class, rounding hides the differences between the classes' sums. `excess` computes them directly.
    """

    loss: Node
    excess: Callable[[Winner], Node]  # This gives each class's loss less the winner's.


class SafeRange(NamedTuple):
    """How far from the classes' centres a cell may lie before the arithmetic might overflow."""

    centres: Array  # This and the scales have the shape (classes, columns).
    scales: Array  # These multiply the differences from the centres.
    deviations: float

    def clip(self, x: Node) -> Node:
        """Return x, with each cell that lies beyond the range moved to its end."""
        with np.errstate(divide="ignore", over="ignore"):
            distances = np.minimum(self.deviations / np.abs(self.scales).max(axis=0), LARGEST)
            return clip(x, self.centres.min(axis=0) - distances, self.centres.max(axis=0) + distances)

    def count_beyond(self, x: Node) -> Node:
        """Return how many of the row's cells lie beyond the range."""
        return sum_columns(where(equal(x, self.clip(x)), 0, 1))


class Sums:
    """Collects the nodes that each term's emitter adds. Scores have the shape (classes, 1), and counts (1, 1).

    `raises_on_overflow` is for an engine in which overflow is an error, where others give infinity.
    """

    def __init__(self, model: Model, inputs: list[Input], raises_on_overflow: bool, is_sql: bool) -> None:
        self.inputs, self.raises_on_overflow, self.is_sql = inputs, raises_on_overflow, is_sql
        self.has_weight, self.allows_missing = model.class_weights > 0, model.encoder.skips_missing
        self.refuses_unseen = model.encoder.refuses_unseen
        self.ranges = model.ranges
        self.scores: list[Node] = []
        self.vetoes: list[Node] = []  # In these scores, minus infinity rules a class out and is no overflow.
        self.squares: list[Squares] = []
        self.refusals: list[Node] = []  # These count the reasons to refuse the row.
        self.clipped: list[Node] = []  # These count the cells that were clipped to a safe range.
        self.huge: list[Node] = []  # These count the cells that lie beyond HUGE deviations.

    def require(self, test: Node) -> None:
        """Refuse a row unless the test holds in every cell."""
        self.count_refusals(where(test, 0, 1))

    def count_refusals(self, refusals: Node) -> None:
        """Refuse a row if any of these counts is above 0."""
        self.refusals.append(sum_columns(refusals if refusals.n_classes == 1 else sum_classes(refusals)))

    def check_spread(self, term: Term, deviations: Array, means: Array) -> None:
        """Raise if a column varies so little that maths libraries' different rounding of its logarithm would show.

        Both arrays have the shape (classes, columns), and are measured after the transform.
        """
        name, power, centre = term.transform
        if name == "box-cox":
            growth = np.maximum(1 + power * means, 1e-300)
            means, deviations = centre + (np.log(growth) / power if power else means), deviations / growth
        elif name != "log":
            return
        for j in term.columns[(np.spacing(np.abs(means)) > LAST_BIT * deviations).any(axis=0)]:
            raise ValueError(
                f"The column {shown(self.inputs[j].name)} varies so little within a class that the last bit of its "
                "logarithm would change an export's answers. Make it gaussian in kinds."
            )

    def read_numbers(self, columns: Array) -> Node:
        """Return the cells of those columns. In a kernel column, infinity becomes the furthest value."""
        raw, is_kernel = Numbers(columns), np.array([self.inputs[j].encoding.kind == "kernel" for j in columns])
        if self.is_sql or not is_kernel.any():  # SQL has done this as it read, and its infinity is a refused cell.
            return raw
        return where(equal(abs(raw), np.where(is_kernel, np.inf, -1)), clip(raw, -FURTHEST, FURTHEST), raw)

    def check_domain(self, columns: Array, transform: str) -> None:
        """Refuse a row in which one of those columns has a number that the transform does not accept."""
        raw = self.read_numbers(columns)
        self.count_refusals(where(is_in_domain(raw, transform), 0, where(missing(raw), 0, 1)))

    def read(self, term: Term, fill_values: Array | None = None) -> tuple[Node, Node | None]:
        """Return a term's transformed cells, and refuse a row that has one outside the domain.

        Every cell is finite, with `fill_values` in place of missing values. The second result is 0 for a missing value
        and 1 for any other, or is None if the model takes no missing values. A clock is missing outside its range.
        """
        raw = self.read_numbers(term.columns)
        x, valid = apply_transform(raw, term.transform)
        if not self.allows_missing:
            self.require(valid)
            return x, None
        self.count_refusals(where(valid, 0, where(missing(raw), 0, 1)))
        if self.ranges is not None and term.transform != IS_MISSING and np.isfinite(self.ranges[term.columns]).any():
            ends = self.ranges[term.columns]
            lows, lasts = ends[:, 0].clip(-LARGEST), np.nextafter(ends[:, 1], -np.inf)  # SQL cannot write infinity.
            votes = Cellwise("at_most", raw, lasts) & Cellwise("at_most", lows, raw)
            return x if fill_values is None else where(votes, x, fill_values), where(votes, 1, 0)
        return x if fill_values is None else where(missing(raw), fill_values, x), where(missing(raw), 0, 1)

    def avoid_overflow(self, safe_range: SafeRange, x: Node, saturates: bool = False) -> Node:
        """Return x. In an engine that raises on overflow, clip it to the safe range, and refuse a row that needed that.

        A term that `saturates` gives the same answer however far one such cell lies. That row is refused only if
        another of its cells is huge too.
        """
        if not self.raises_on_overflow:
            return x
        (self.clipped if saturates else self.refusals).append(safe_range.count_beyond(x))
        self.huge.append(safe_range._replace(deviations=HUGE).count_beyond(x))
        return safe_range.clip(x)

    def sum_products(self, products: Node) -> Node:
        """Return the sum over the columns, or NaN if the products overflow both ways, or would but for clipping."""
        # They are summed apart, since a fused multiply-add would hide an overflow that follows one of the other sign.
        gains = sum_columns(where(products < 0, 0, products))
        losses = sum_columns(where(products < 0, products, 0))
        if not self.raises_on_overflow:
            return gains + losses
        both_ways = (total(self.clipped) > 0) & (gains > CLIPPED_PRODUCT) & (losses < -CLIPPED_PRODUCT)
        return where(both_ways, np.nan, gains + losses)
