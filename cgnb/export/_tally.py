"""What the terms of an export add up to."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .._model.model import Model
from .._terms.base import Term
from ._graph import Node, Numbers, as_index, best, clip, equal, missing, sum_classes, sum_columns, total, where
from ._inputs import Input
from ._transforms import LARGEST, transformed

HUGE = 1e50  # deviations, far beyond any data, and yet as nothing beside a cell that is held at a `Reach`
HELD_PRODUCT = HUGE**2  # only a product with such a cell comes to more
LAST_BIT = 1e-9  # deviations, that the last bit of a logarithm may be worth


class Winner:
    """The first class with the best score."""

    def __init__(self, scores: Node, top: Node) -> None:
        self.numbers = np.arange(scores.n_classes)[:, None]
        self.number = abs(best(where(equal(scores, top), -self.numbers, 1 - scores.n_classes)))
        self.index = as_index(self.number)

    def pick(self, x: Node) -> Node:
        return sum_classes(where(equal(self.number, self.numbers), x, 0))


class Squares(NamedTuple):
    """What a term subtracts. Far from every class it rounds away the differences, and `excess` gives those."""

    loss: Node
    excess: Callable[[Winner], Node]  # each class's loss less the winner's


class Reach(NamedTuple):
    """How far from its classes' centres a cell may lie before the arithmetic might overflow."""

    centres: Array  # classes x columns
    scales: Array  # of the differences from those
    deviations: float

    def hold(self, x: Node) -> Node:
        with np.errstate(divide="ignore", over="ignore"):
            distances = np.minimum(self.deviations / np.abs(self.scales).max(axis=0), LARGEST)
            return clip(x, self.centres.min(axis=0) - distances, self.centres.max(axis=0) + distances)

    def count_beyond(self, x: Node) -> Node:
        return sum_columns(where(equal(x, self.hold(x)), 0, 1))


class Tally:
    """Each emitter adds its term here. `raises` is for an engine in which overflow is an error, and not infinity."""

    def __init__(self, model: Model, inputs: list[Input], raises: bool, is_sql: bool) -> None:
        self.inputs, self.raises, self.is_sql = inputs, raises, is_sql
        self.counted, self.gaps = model.class_weights > 0, model.encoder.gaps
        self.refuses_unseen = model.encoder.refuses_unseen
        self.scores: list[Node] = []
        self.vetoes: list[Node] = []  # the scores in which minus infinity rules a class out, and is no overflow
        self.squares: list[Squares] = []
        self.faults: list[Node] = []  # counts of the reasons to refuse the row
        self.held: list[Node] = []  # counts of the cells that were brought within reach
        self.huge: list[Node] = []

    def require(self, test: Node) -> None:
        self.count_faults(where(test, 0, 1))

    def count_faults(self, faults: Node) -> None:
        self.faults.append(sum_columns(faults if faults.n_classes == 1 else sum_classes(faults)))

    def check_spread(self, term: Term, deviations: Array, means: Array) -> None:
        """Maths libraries round a logarithm differently. Both arrays are classes x columns, after the transform."""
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

    def read(self, term: Term, stand_ins: Array | None = None) -> tuple[Node, Node | None]:
        """A term's transformed cells, all finite, and if there can be gaps, 0 for each and 1 for the rest."""
        raw = Numbers(term.columns)
        x, valid = transformed(raw, term.transform)
        if not self.gaps:
            self.require(valid)
            return x, None
        self.count_faults(where(valid, 0, where(missing(raw), 0, 1)))
        return x if stand_ins is None else where(missing(raw), stand_ins, x), where(missing(raw), 0, 1)

    def within(self, reach: Reach, x: Node, forgiving: bool = False) -> Node:
        """x, unless that could raise. Then a cell beyond reach is held there, and the row is refused.

        A `forgiving` term answers alike for one such cell however far it lies, so long as no other is huge.
        """
        if not self.raises:
            return x
        (self.held if forgiving else self.faults).append(reach.count_beyond(x))
        self.huge.append(reach._replace(deviations=HUGE).count_beyond(x))
        return reach.hold(x)

    def sum_of_held(self, products: Node) -> Node:
        """Their sum, which is NaN if they overflow both ways, or would have done had their cell not been held."""
        # Apart, since a fused multiply-add would hide an overflow that follows one of the other sign.
        gains = sum_columns(where(products < 0, 0, products))
        losses = sum_columns(where(products < 0, products, 0))
        if not self.raises:
            return gains + losses
        both_ways = (total(self.held) > 0) & (gains > HELD_PRODUCT) & (losses < -HELD_PRODUCT)
        return where(both_ways, np.nan, gains + losses)
