"""MixedNB's snapshot: the terms of each kind of column, side by side."""

from __future__ import annotations

from collections import defaultdict
from typing import Self

import numpy as np

from ..._data.batch import Batch
from ..._data.checks import shown
from ..._data.raw import ColumnTable, Level, RawTable
from ..._data.reader import Reader
from ..._data.tables import Columns, Table, column_name
from ..._statistics.moments import VARIANCE, Moments
from ..._terms.base import Term
from ..gaussian import warn_of_small_weights
from ..snapshot import Settings, Snapshot
from .columns import Encoding
from .kind import Group
from .kinds import KINDS, normal_terms
from .statistics import MixedStatistics


def stated_kinds(pairs: list[tuple[str | int, str]], columns: Columns, n_features: int) -> list[str | None]:
    """The kind that `kinds` gives each column, by its name or else by its position."""
    places = defaultdict(list)
    for j, name in enumerate(columns or ()):
        places[name].append(j)
    kinds: list[str | None] = [None] * n_features
    for key, kind in pairs:
        if key not in places and isinstance(key, int) and 0 <= key < n_features:
            kinds[key] = kind
        elif key not in places:
            raise ValueError(f"kinds names {shown(key)}, which is not a column of X.")
        for j in places.get(key, ()):
            kinds[j] = kind
    return kinds


class MixedSnapshot(Snapshot[MixedStatistics]):
    statistics_type = MixedStatistics
    reader = Reader("MixedNB", raw=True)

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> MixedStatistics:
        table = batch.table
        stated = stated_kinds(settings["kinds"], table.columns if known is None else known.schema.columns, table.n_cols)
        kinds = stated
        if known is not None:
            kinds = [kind or encoding.kind for kind, encoding in zip(stated, known.encodings, strict=True)]
        return MixedStatistics.from_batch(batch, kinds, stated, n_jobs)

    def build_terms(self) -> list[Term]:
        statistics, groups = self.statistics, defaultdict(list)
        for j, encoding in enumerate(self.encodings):
            if encoding.kind is not None:
                groups[encoding.kind, encoding.transforms].append(j)
        counts, terms = statistics.categories.split(statistics.categories.values), []
        for (kind, transforms), columns in groups.items():
            moments = [Moments(statistics.weight, each.values.take(columns, 2)) for each in statistics.moments]
            group = Group(
                self, np.array(columns), transforms, moments, [counts[j] for j in columns], statistics.histograms
            )
            terms += KINDS[kind].build_terms(group)
        return terms

    @property
    def encodings(self) -> list[Encoding]:
        return self.statistics.encodings

    @property
    def gaps(self) -> bool:
        return True

    @property
    def takes_rows(self) -> bool:
        return all(encoding.kind != "categorical" for encoding in self.encodings)

    def numbers(self, table: Table) -> ColumnTable:
        assert isinstance(table, RawTable)
        return ColumnTable(table, [each.numbers(table, table.column(j), j) for j, each in enumerate(self.encodings)])

    def levels(self, j: int) -> tuple[Level, ...] | None:
        return self.encodings[j].levels or None

    def check(self) -> Self:
        if self.settings["ddof"]:
            normal = [each.kind is not None and KINDS[each.kind].build_terms is normal_terms for each in self.encodings]
            varies = self.statistics.moments[0].values[:, VARIANCE].any(axis=1, where=normal)
            warn_of_small_weights(self.statistics.weight, varies)
        return super().check()

    def check_can_learn(self) -> None:
        for j, encoding in enumerate(self.encodings):
            if encoding.kind == "boxcox":
                name = column_name(self.schema.columns, j)
                raise ValueError(
                    f"The Box-Cox exponent of {name} needs all the rows at once, so it cannot stream or merge."
                )

    def plus(self, other: Self) -> Self:
        self.statistics.joined(other.statistics, self.schema.columns)  # names a column whose kinds conflict
        return super().plus(other)

    @property
    def n_parameters(self) -> int | None:
        each_class = shared = 0
        for encoding in self.encodings:
            own = KINDS[encoding.kind].n_parameters if encoding.kind else 0
            if own is None:
                return None
            each_class += own + max(len(encoding.levels) - 1, 0)
            shared += encoding.kind == "boxcox"
        return len(self.schema.classes) * each_class + shared + self.n_free_priors
