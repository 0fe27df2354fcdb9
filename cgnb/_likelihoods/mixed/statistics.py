"""The statistics of a mixed table: those of the other models, side by side."""

from __future__ import annotations

import copy
from itertools import compress
from typing import Self

import numpy as np

from ..._data.checks import Array, number
from ..._data.levels import Level, Levels, in_order
from ..._statistics.base import Statistics
from ..._statistics.counts import CategoryCounts
from ..._statistics.histograms import Histograms
from ..._statistics.moments import COUNT, Moments
from ..._statistics.removal import Removal, refuse
from ..._storage.state import State
from .columns import FLAGS, Encoding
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

    def recoded(self, encodings: list[Encoding]) -> CategoryCounts:
        """The category counts, among those encodings' levels, which include all of these."""
        codes = [
            np.arange(len(old.levels))
            if old.levels is new.levels
            else [new.levels.codes[key] for key in old.levels.codes]
            for old, new in zip(self.encodings, encodings, strict=True)
        ]
        return self.categories.resized(sizes_of(encodings), np.concatenate(codes).astype(np.intp))

    def add(self, other: Self, places: list[int]) -> Self:
        encodings = [ours.joined(theirs) for ours, theirs in zip(self.encodings, other.encodings, strict=True)]
        categories = self.categories.add(other.recoded(encodings), places)
        moments = [ours.add(theirs, places) for ours, theirs in zip(self.moments, other.moments, strict=True)]
        return type(self)(encodings, moments, categories, self.histograms.add(other.histograms, places))

    def subtract(self, other: Self, removal: Removal) -> Self:
        pairs = list(zip(self.encodings, other.encodings, strict=True))
        unlike = np.array([theirs.kind not in (None, ours.kind) for ours, theirs in pairs])
        refuse((other.weight > 0)[:, None] & unlike, learned=False)
        encodings = [ours.joined(theirs) for ours, theirs in pairs]
        categories = self.categories.subtract(other.recoded(encodings), removal)
        moments = [ours.subtract(theirs, removal) for ours, theirs in zip(self.moments, other.moments, strict=True)]
        return type(self)(encodings, moments, categories, self.histograms.subtract(other.histograms, removal))

    def pruned(self, declared: list[bool]) -> Self:
        """Without the levels that no row has. A column that no row has is open again, unless its kind is declared."""
        encodings, kept, runs = [], [], self.categories.split(self.categories.values)
        observed = self.moments[0].values[:, COUNT].sum(axis=0) + [len(b.centres) for b in self.histograms.features]
        for j, (encoding, counts) in enumerate(zip(self.encodings, runs, strict=True)):
            held = counts.sum(axis=0) > 0
            if not (declared[j] or observed[j] or held.any()):
                encoding = Encoding()
            elif encoding.kind == "bernoulli":
                held[:] = True
            elif not held.all():
                encoding = encoding._replace(levels=Levels(compress(encoding.levels, held)))
            encodings.append(encoding)
            kept.append(held)
        pruned = copy.copy(self)  # with whatever a subclass adds
        pruned.encodings, pruned.categories = encodings, self.categories.only(kept)
        return pruned

    def drafted(self, weight: Array) -> Self:
        first, second = self.moments
        moments = [first.drafted(weight), Moments(weight, second.values)]
        return type(self)(self.encodings, moments, self.categories.drafted(weight), self.histograms.drafted(weight))

    def with_columns(self, n_features: int) -> Self:
        new = n_features - len(self.encodings)
        encodings, moments = (
            self.encodings + [Encoding()] * new,
            [each.with_columns(n_features) for each in self.moments],
        )
        categories = CategoryCounts(self.weight, self.categories.values, sizes_of(encodings))
        return type(self)(
            encodings, moments, categories, self.histograms.spread(list(range(n_features - new)), n_features)
        )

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
        if not all(_suits_format_1(encoding.levels) for encoding in self.encodings):
            state.needs_format(2)
        if has_second_moments(self.encodings):
            state.needs_format(2)
            self.moments[1].dump(state.section("second_moments"))

    @classmethod
    def restore(cls, state: State, n_classes: int, n_features: int) -> Self:
        encodings = [_restore_encoding(state, **fields) for fields in state.value("specs", list)]
        categories = CategoryCounts.restore(state.section("categories"), n_classes, n_features)
        state.require(np.array_equal(sizes_of(encodings), categories.sizes), "levels that do not match the counts")
        encodings, categories = _without_twins(encodings, categories)
        first = Moments.restore(state.section("moments"), n_classes, n_features)
        if has_second_moments(encodings):
            second = Moments.restore(state.section("second_moments"), n_classes, n_features)
        else:
            second = Moments(first.weight, np.zeros_like(first.values))
        histograms = Histograms.restore(state.section("histograms"), n_classes, n_features)
        return cls(encodings, [first, second], categories, histograms)


def has_second_moments(encodings: list[Encoding]) -> bool:
    return any(len(encoding.transforms) > 1 for encoding in encodings)


def _suits_format_1(levels: Levels) -> bool:
    """Its readers need sorted levels, and would not find a fraction that came as a float32 or a decimal."""
    return float not in map(type, levels) and in_order(levels) == list(range(len(levels)))


def _restore_encoding(
    state: State, kind: str | None, levels: list[Level], exponent: float, log_centre: float
) -> Encoding:
    plain = type(levels) is list and {*map(type, levels)} <= {str, bool, int, float} and len(set(levels)) == len(levels)
    state.require(kind in (*KINDS, None) and plain, "an invalid column")
    state.require(not levels or Encoding(kind).keeps == "counts", "levels in a column of numbers")
    state.require(kind != "bernoulli" or tuple(levels) == FLAGS, "a Bernoulli column with other levels")
    return Encoding(
        kind, Levels(levels), number("exponent", exponent, 10, -10), number("log_centre", log_centre, 800, -800)
    )


def _without_twins(encodings: list[Encoding], categories: CategoryCounts) -> tuple[list[Encoding], CategoryCounts]:
    """Format 1 kept 10 and "10" apart. They are one level, with the counts of both."""
    joined, counts = list(encodings), categories.split(categories.values)
    for j, (_, levels, _, _) in enumerate(encodings):
        if len(levels.codes) < len(levels):
            joined[j] = encodings[j]._replace(levels=Levels().plus(levels))
            twins, counts[j] = counts[j], np.zeros((len(categories.weight), len(levels.codes)))
            np.add.at(counts[j].T, np.array(list(map(joined[j].levels.code, levels))), twins.T)
    return joined, CategoryCounts(categories.weight, np.hstack(counts), sizes_of(joined))
