"""The kinds "categorical" and "bernoulli", which score a category by its smoothed share of a class's rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Settings
from .._encoding.cells import CodedTable
from .._runtime.dispatch import compiled
from .._statistics.counts import CategoryCounts
from .._terms.base import Live, Term
from .._terms.lookup import CategoryLookup
from .._terms.transforms import FLAG
from .base import Family
from .ratios import CategorySmoothing


class LiveCategoryParameters(NamedTuple):
    """The settings that `compiled.LiveCategories` needs beside the counts."""

    alpha: float  # This and the next are as in `CategorySmoothing`.
    pooled: bool
    borrows: bool  # Whether a class with no count in a column uses the counts of all the classes there.


class Categorical(Family[CategoryCounts]):
    """The family of a raw table's categorical columns, whose cells the encoder has turned into codes."""

    name = "categorical"
    statistics_type = CategoryCounts

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: CategoryCounts | None
    ) -> CategoryCounts:
        assert isinstance(batch.table, CodedTable)
        return CategoryCounts.from_batch(batch, batch.table.n_categories, True, n_jobs)

    def build_terms(self) -> list[Term]:
        runs, smoothing = self.statistics.split(self.statistics.values), CategorySmoothing.of(self.settings)
        tables = tuple((smoothing.logs(run, self.row_weight) if run.size else run).T for run in runs)
        return [CategoryLookup(columns=self.columns, transform=self.domain, tables=tables)]

    @property
    def can_be_live(self) -> bool:
        return True

    def live_terms(self) -> list[Term]:
        """Return the live term, or none while no category is known. The general merge then learns the first one."""
        alpha, pooled = CategorySmoothing.of(self.settings)
        parameters = LiveCategoryParameters(alpha=alpha, pooled=pooled, borrows=True)
        term = Live(
            columns=self.columns,
            transform=self.domain,
            form=compiled.LiveCategories,
            statistics=self.statistics,
            parameters=parameters,
        )
        return [term] if self.statistics.sizes.any() else []

    @property
    def n_parameters(self) -> int:
        return len(self.class_weights) * int(np.maximum(self.statistics.sizes - 1, 0).sum())


class Flag(Categorical):
    """The family of true-or-false columns, which have the two categories 0 and 1."""

    name = "bernoulli"
    domain = FLAG
