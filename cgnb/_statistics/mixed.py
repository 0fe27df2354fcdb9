"""The statistics of a mixed table: those of the other models, side by side."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .._data.checks import Array, Weights, number
from .._data.labels import Labels
from .._data.raw import ColumnTable, RawTable
from .._data.tables import Columns, column_name
from .._storage.state import State
from .base import Statistics
from .columns import DISCRETE, KINDS, NORMAL, Encoding, in_order, learn_column
from .counts import CategoryCounts
from .histograms import FINEST, Histograms
from .moments import Moments


def sizes_of(specs: list[Encoding]) -> Array:
    return np.array([len(spec.levels) for spec in specs], float)


class MixedStatistics(Statistics):
    """Each part spans all the columns, and is empty in those of other kinds. So an open column merges with any."""

    __slots__ = ("categories", "histograms", "moments", "specs")

    def __init__(
        self, specs: list[Encoding], moments: Moments, categories: CategoryCounts, histograms: Histograms
    ) -> None:
        self.specs, self.moments, self.categories, self.histograms = specs, moments, categories, histograms
        self.weight = moments.weight

    @classmethod
    def from_batch(
        cls, table: RawTable, labels: Labels, weights: Weights, kinds: list[Any], stated: list[Any], n_jobs: int | None
    ) -> Self:
        codes, n_classes, width = labels.codes.array(), len(labels.classes), table.n_cols
        each = np.ones(table.n_rows) if weights.values is None else weights.values
        learned = [learn_column(table, j, kinds[j], stated[j] is not None, codes, each) for j in range(width)]
        specs, weight = [spec for spec, _ in learned], np.bincount(codes, each, n_classes)

        def part(*family: str) -> tuple[list[int], Any]:
            places = [j for j, spec in enumerate(specs) if spec.kind in family]
            return places, places and ColumnTable(table, [specs[j].transformed(learned[j][1]) for j in places], places)

        values, (places, columns) = np.zeros((n_classes, 4, width)), part(*NORMAL, "poisson")
        if places:
            values[:, :, places] = Moments.from_batch(columns, labels, weights, True, n_jobs).values
        moments = Moments(weight, values).checked()

        values, sizes, (places, columns) = np.zeros((n_classes, 0)), sizes_of(specs), part(*DISCRETE)
        if places:
            values = CategoryCounts.from_batch(columns, labels, weights, sizes[places], True, n_jobs).values
        categories = CategoryCounts(weight, values, sizes)

        values, edges, sizes, widths = np.zeros((n_classes, 0)), np.empty(0), np.zeros(width), np.full(width, FINEST)
        places, columns = part("kernel")
        if places:
            some = Histograms.from_batch(columns, labels, weights, True, n_jobs)
            values, edges, sizes[places], widths[places] = some.values, some.edges, some.sizes, some.widths
        return cls(specs, moments, categories, Histograms(weight, values, sizes, edges, widths))

    def recoded(self, specs: list[Encoding]) -> CategoryCounts:
        """The category counts, among those specs' levels."""
        if specs == self.specs:
            return self.categories
        codes = []
        for old, new in zip(self.specs, specs, strict=True):
            places = {level: code for code, level in enumerate(new.levels)}
            codes += [places[level] for level in old.levels]
        return self.categories.resized(sizes_of(specs), np.array(codes, int))

    def joined(self, other: Self, columns: Columns = None) -> list[Encoding]:
        pairs = enumerate(zip(self.specs, other.specs, strict=True))
        return [ours.joined(theirs, column_name(columns, j)) for j, (ours, theirs) in pairs]

    def add(self, other: Self, places: list[int]) -> Self:
        specs = self.joined(other)
        categories = self.recoded(specs).add(other.recoded(specs), places)
        moments = self.moments.add(other.moments, places)
        if self.histograms.values.size or other.histograms.values.size:
            return type(self)(specs, moments, categories, self.histograms.add(other.histograms, places))
        return type(self)(specs, moments, categories, self.histograms.holding(moments.weight, self.histograms.values))

    def parts(self) -> dict[str, Any]:
        return {"moments": self.moments, "categories": self.categories, "histograms": self.histograms}

    def scaled(self, factor: float) -> Self:
        return type(self)(self.specs, *(part.scaled(factor) for part in self.parts().values()))

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        return type(self)(self.specs, *(part.with_classes(places, n_classes) for part in self.parts().values()))

    def dump(self, state: State) -> None:
        state.put("specs", [{**spec._asdict(), "levels": list(spec.levels)} for spec in self.specs])
        for name, part in self.parts().items():
            part.dump(state.section(name))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        specs = [_restore_spec(state, **fields) for fields in state.value("specs", list)]
        categories = CategoryCounts.restore(state.section("categories"), n_classes, n_features)
        state.require(np.array_equal(sizes_of(specs), categories.sizes), "levels that do not match the counts")
        moments = Moments.restore(state.section("moments"), n_classes, n_features)
        return cls(specs, moments, categories, Histograms.restore(state.section("histograms"), n_classes, n_features))


def _restore_spec(state: State, kind: Any, levels: Any, exponent: Any, log_centre: Any) -> Encoding:
    plain = {*map(type, levels)} <= {str, bool, int, float} and tuple(levels) == in_order(levels)
    state.require(kind in (*KINDS, None) and plain and (kind in DISCRETE or not levels), "an invalid column")
    return Encoding(
        kind, tuple(levels), number("exponent", exponent, 10, -10), number("log_centre", log_centre, 800, -800)
    )
