"""The statistics of a mixed table: those of the other models, side by side."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from ..._data.batch import Batch
from ..._data.checks import Array, number
from ..._data.raw import ColumnTable, RawTable
from ..._data.tables import Columns, column_name
from ..._statistics.base import Statistics
from ..._statistics.counts import CategoryCounts
from ..._statistics.histograms import FINEST, Histograms
from ..._statistics.moments import Moments
from ..._storage.state import State
from .columns import Encoding, in_order, learn_column
from .kinds import KINDS


def sizes_of(encodings: list[Encoding]) -> Array:
    return np.array([len(encoding.levels) for encoding in encodings], float)


class MixedStatistics(Statistics):
    """Each part spans all the columns, and is empty in those of other kinds. So an open column merges with any.

    There are two sets of moments: of each column after its first transform, and after its second.
    """

    __slots__ = ("categories", "encodings", "histograms", "moments")

    def __init__(
        self, encodings: list[Encoding], moments: list[Moments], categories: CategoryCounts, histograms: Histograms
    ) -> None:
        self.encodings, self.moments, self.categories, self.histograms = encodings, moments, categories, histograms
        self.weight = moments[0].weight

    @classmethod
    def from_batch(cls, batch: Batch, kinds: list[str | None], stated: list[str | None], n_jobs: int | None) -> Self:
        table, labels, weights = batch
        assert isinstance(table, RawTable)
        codes, n_classes, width = labels.codes.array(), len(labels.classes), table.n_cols
        each = np.ones(table.n_rows) if weights.values is None else weights.values
        learned = [learn_column(table, j, kinds[j], stated[j] is not None, codes, each) for j in range(width)]
        encodings, weight = [encoding for encoding, _ in learned], np.bincount(codes, each, n_classes)

        def places_of(keeps: str, nth: int = 0) -> list[int]:
            return [j for j, column in enumerate(encodings) if column.keeps == keeps and nth < len(column.transforms)]

        def columns(places: list[int], nth: int = 0) -> ColumnTable:
            return ColumnTable(table, [encodings[j].transforms[nth].apply(learned[j][1]) for j in places], places)

        moments = []
        for nth in range(2):
            values = np.zeros((n_classes, 4, width))
            if places := places_of("moments", nth):
                values[:, :, places] = Moments.from_batch(columns(places, nth), labels, weights, True, n_jobs).values
            moments.append(Moments(weight, values).checked())

        values, sizes = np.zeros((n_classes, 0)), sizes_of(encodings)
        if places := places_of("counts"):
            values = CategoryCounts.from_batch(columns(places), labels, weights, sizes[places], True, n_jobs).values
        categories = CategoryCounts(weight, values, sizes)

        values, edges, sizes, widths = np.zeros((n_classes, 0)), np.empty(0), np.zeros(width), np.full(width, FINEST)
        if places := places_of("histograms"):
            some = Histograms.from_batch(columns(places), labels, weights, True, n_jobs)
            values, edges, sizes[places], widths[places] = some.values, some.edges, some.sizes, some.widths
        return cls(encodings, moments, categories, Histograms(weight, values, sizes, edges, widths))

    def recoded(self, encodings: list[Encoding]) -> CategoryCounts:
        """The category counts, among those encodings' levels."""
        if encodings == self.encodings:
            return self.categories
        codes = []
        for old, new in zip(self.encodings, encodings, strict=True):
            places = {level: code for code, level in enumerate(new.levels)}
            codes += [places[level] for level in old.levels]
        return self.categories.resized(sizes_of(encodings), np.array(codes, int))

    def joined(self, other: Self, columns: Columns = None) -> list[Encoding]:
        pairs = enumerate(zip(self.encodings, other.encodings, strict=True))
        return [ours.joined(theirs, column_name(columns, j)) for j, (ours, theirs) in pairs]

    def add(self, other: Self, places: list[int]) -> Self:
        encodings = self.joined(other)
        categories = self.recoded(encodings).add(other.recoded(encodings), places)
        moments = [ours.add(theirs, places) for ours, theirs in zip(self.moments, other.moments, strict=True)]
        if self.histograms.values.size or other.histograms.values.size:
            histograms = self.histograms.add(other.histograms, places)
        else:
            histograms = self.histograms.holding(moments[0].weight, self.histograms.values)
        return type(self)(encodings, moments, categories, histograms)

    def scaled(self, factor: float) -> Self:
        moments = [each.scaled(factor) for each in self.moments]
        return type(self)(self.encodings, moments, self.categories.scaled(factor), self.histograms.scaled(factor))

    def with_classes(self, places: list[int], n_classes: int) -> Self:
        return type(self)(
            self.encodings,
            [each.with_classes(places, n_classes) for each in self.moments],
            self.categories.with_classes(places, n_classes),
            self.histograms.with_classes(places, n_classes),
        )

    def dump(self, state: State) -> None:
        state.put("specs", [{**encoding._asdict(), "levels": list(encoding.levels)} for encoding in self.encodings])
        self.moments[0].dump(state.section("moments"))
        self.categories.dump(state.section("categories"))
        self.histograms.dump(state.section("histograms"))
        if has_second_moments(self.encodings):
            state.needs_format(2)
            self.moments[1].dump(state.section("second_moments"))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        encodings = [_restore_encoding(state, **fields) for fields in state.value("specs", list)]
        categories = CategoryCounts.restore(state.section("categories"), n_classes, n_features)
        state.require(np.array_equal(sizes_of(encodings), categories.sizes), "levels that do not match the counts")
        first = Moments.restore(state.section("moments"), n_classes, n_features)
        if has_second_moments(encodings):
            second = Moments.restore(state.section("second_moments"), n_classes, n_features)
        else:
            second = Moments(first.weight, np.zeros_like(first.values))
        histograms = Histograms.restore(state.section("histograms"), n_classes, n_features)
        return cls(encodings, [first, second], categories, histograms)


def has_second_moments(encodings: list[Encoding]) -> bool:
    return any(len(encoding.transforms) > 1 for encoding in encodings)


def _restore_encoding(state: State, kind: Any, levels: Any, exponent: Any, log_centre: Any) -> Encoding:
    plain = {*map(type, levels)} <= {str, bool, int, float} and tuple(levels) == in_order(levels)
    state.require(kind in (*KINDS, None) and plain, "an invalid column")
    state.require(not levels or Encoding(kind).keeps == "counts", "levels in a column of numbers")
    return Encoding(
        kind, tuple(levels), number("exponent", exponent, 10, -10), number("log_centre", log_centre, 800, -800)
    )
