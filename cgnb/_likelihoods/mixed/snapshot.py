"""MixedNB's snapshot: the terms of each kind of column, side by side."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Self

import numpy as np

from ..._data.batch import Batch
from ..._data.checks import shown
from ..._data.levels import Levels, warn_of_spaces
from ..._data.reader import Reader
from ..._data.tables import Columns, Table, column_name
from ..._runtime.dispatch import kernels
from ..._statistics.moments import VARIANCE, Moments
from ..._statistics.removal import Removal
from ..._terms.base import Term
from ..gaussian import warn_of_small_weights
from ..snapshot import Settings, Snapshot, lazy
from .columns import Encoding
from .kind import Group, LiveGroup
from .kinds import KINDS, normal_terms
from .reading import MixedReader
from .statistics import MixedStatistics
from .training import summarise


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
        return summarise(batch, stated, [Encoding()] * table.n_cols if known is None else known.encodings, n_jobs)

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
    def can_be_live(self) -> bool:
        kinds = {encoding.kind for encoding in self.encodings}
        return all(KINDS[kind].build_live for kind in kinds if kind) and not self.statistics.histograms.old_widths.any()

    def live_terms(self) -> list[Term]:
        """A column that has no kind or no level yet needs none: a value there is left to the general merge."""
        statistics, groups, terms = self.statistics, defaultdict(list), []
        for j, encoding in enumerate(self.encodings):
            if encoding.is_numeric or encoding.levels:
                groups[KINDS[str(encoding.kind)]].append(j)
        for kind, columns in groups.items():
            assert kind.build_live is not None
            parts = statistics.moments[0], statistics.categories, statistics.histograms
            term = kind.build_live(LiveGroup(self.settings, np.array(columns), *parts))
            terms.append(replace(term, transform=kind.transforms[0]))
        return terms

    def statistics_without(self, taken: MixedStatistics, removal: Removal) -> MixedStatistics:
        return self.statistics.subtract(taken, removal).pruned(self.declared)

    @property
    def encodings(self) -> list[Encoding]:
        return self.statistics.encodings

    @property
    def gaps(self) -> bool:
        return True

    @property
    def takes_rows(self) -> bool:
        return all(encoding.is_numeric for encoding in self.encodings)

    @lazy
    def declared(self) -> list[bool]:
        kinds = stated_kinds(self.settings["kinds"], self.schema.columns, self.schema.n_features)
        return [kind is not None for kind in kinds]

    @property
    def refuses_unseen(self) -> bool:
        return self.settings.get("unseen") == "raise"

    @lazy
    def row_coder(self) -> kernels.RowCoder:
        levels = [None if encoding.is_numeric else encoding.levels for encoding in self.encodings]
        return kernels.RowCoder(levels, self.declared, self.refuses_unseen)

    def numbers(self, table: Table, n_jobs: int | None = 1) -> Table:
        return MixedReader(table, self.encodings, self.declared, n_jobs).for_terms(self.refuses_unseen)

    def levels(self, j: int) -> Levels | None:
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
        for j, (ours, theirs) in enumerate(zip(self.encodings, other.encodings, strict=True)):
            if ours.kind and theirs.kind and ours.kind != theirs.kind:
                name = column_name(self.schema.columns, j)
                raise ValueError(
                    f"Cannot merge: {name} is {ours.kind} in some rows and {theirs.kind} in others. Set kinds."
                )
            if new := [level for level in theirs.levels if ours.levels.code(level) is None]:
                warn_of_spaces(column_name(self.schema.columns, j), ours.levels, new)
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
