"""The kinds "categorical" and "bernoulli": each category's share of a class's rows, as one lookup."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import AUTO, Array, Settings
from .._encoding.coded import CodedTable
from .._runtime.dispatch import compiled
from .._statistics.counts import CategoryCounts
from .._terms.base import Live, Term
from .._terms.lookup import CategoryLookup
from .._terms.transforms import FLAG
from .base import Family
from .discrete import log_shares


class CategorySmoothing(NamedTuple):
    """What is added to each class's count of each category."""

    alpha: float  # for a category, on average
    pooled: bool  # whether that is a number of rows, spread as all the classes' rows are, or a weight, spread evenly

    @classmethod
    def of(cls, settings: Settings) -> CategorySmoothing:
        return cls(1.0, True) if settings["alpha"] == AUTO else cls(settings["alpha"], False)

    def weight(self, row_weight: float) -> float:
        return self.alpha * row_weight if self.pooled else self.alpha

    def logs(self, counts: Array, row_weight: float) -> Array:
        """From counts, whose last axes are classes and categories, to log probabilities.

        A class that never saw a column has the counts of all the classes there, so that it gains nothing from it.
        """
        overall = counts.sum(axis=-2, keepdims=True)
        counts = np.where(counts.any(axis=-1, keepdims=True), counts, overall)
        if not self.pooled:
            return log_shares(counts + self.alpha)
        shares = overall / np.where(overall > 0, overall.sum(axis=-1, keepdims=True), 1)
        logs = log_shares(counts + self.weight(row_weight) * counts.shape[-1] * shares)
        return np.where(overall > 0, logs, 0)  # a flag's value that no row had is skipped, as an unseen category is


class Categorical(Family[CategoryCounts]):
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
        """None while there is no category: a value is then left to the general merge."""
        alpha, pooled = CategorySmoothing.of(self.settings)
        arguments = self.statistics, alpha, True, pooled
        term = Live(columns=self.columns, transform=self.domain, form=compiled.LiveCategories, arguments=arguments)
        return [term] if self.statistics.sizes.any() else []

    @property
    def n_parameters(self) -> int:
        return len(self.class_weights) * int(np.maximum(self.statistics.sizes - 1, 0).sum())


class Flag(Categorical):
    name = "bernoulli"
    domain = FLAG
