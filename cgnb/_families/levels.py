"""The kinds "categorical" and "bernoulli": each level's share of a class's rows, as one lookup."""

from __future__ import annotations

import numpy as np

from .._data.batch import Batch
from .._data.checks import Settings
from .._encoding.coded import CodedTable
from .._runtime.dispatch import kernels
from .._statistics.counts import CategoryCounts
from .._terms.base import Term
from .._terms.live import Live
from .._terms.lookup import LevelLookup
from .._terms.transforms import FLAG
from .base import Family
from .discrete import level_tables


class Categorical(Family[CategoryCounts]):
    name = "categorical"
    statistics_type = CategoryCounts

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: CategoryCounts | None
    ) -> CategoryCounts:
        assert isinstance(batch.table, CodedTable)
        return CategoryCounts.from_batch(batch, batch.table.n_levels, True, n_jobs)

    def build_terms(self) -> list[Term]:
        """A class that never saw a column has the counts of all the classes there, so that it gains nothing from it."""
        runs = self.statistics.split(self.statistics.values)
        counts = [np.where(run.any(axis=1, keepdims=True), run, run.sum(axis=0)) for run in runs]
        tables = level_tables(counts, self.settings["alpha"])
        return [LevelLookup(columns=self.columns, transform=self.domain, tables=tables)]

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        """None while there is no level: a value is then left to the general merge."""
        arguments = self.statistics, self.settings["alpha"], True
        term = Live(columns=self.columns, transform=self.domain, form=kernels.LiveLevels, arguments=arguments)
        return [term] if self.statistics.sizes.any() else []

    @property
    def n_parameters(self) -> int:
        return len(self.class_weights) * int(np.maximum(self.statistics.sizes - 1, 0).sum())


class Flag(Categorical):
    name = "bernoulli"
    domain = FLAG
