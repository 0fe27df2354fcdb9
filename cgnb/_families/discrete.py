"""Multinomial, complement and Bernoulli naive Bayes are one linear term; categorical is one lookup."""

from __future__ import annotations

import sys
from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_length
from .._runtime.dispatch import compiled
from .._statistics.counts import COUNTS, SHARES, CategoryCounts, Counts, Reading, check_categories
from .._statistics.removal import Removal, refuse
from .._terms.base import Live, Term
from .._terms.linear import Linear
from .._terms.lookup import CategoryLookup
from .._terms.transforms import SHARE, Transform, rounded_like
from .base import Family, S, lazy

LEAST_ALPHA = 1e-10  # with force_alpha=False
TOO_MANY = "The counts and alpha add up to more than float64 can hold: rescale them."

MOST_CATEGORIES = 2**20  # of one feature. A larger code is a date or an identifier


def log_shares(counts: Array) -> Array:
    """Replaces each count by the log of its share along the last axis. With no counts, the shares are equal."""
    with np.errstate(over="ignore", divide="ignore"):
        total = counts.sum(axis=-1, keepdims=True)
        if not np.isfinite(total).all():
            raise ValueError(TOO_MANY)
        if not total.all():
            counts, total = np.where(total > 0, counts, 1), np.where(total > 0, total, counts.shape[-1])
        logs = np.log(counts, out=counts)
        logs -= np.log(total)
        return logs


class Discrete(Family[S]):
    def check(self) -> None:
        check_length("alpha", self.settings["alpha"], len(self.columns), "feature")

    @property
    def alpha(self) -> Array:
        return np.maximum(self.settings["alpha"], 0 if self.settings["force_alpha"] else LEAST_ALPHA)

    @property
    def can_be_live(self) -> bool:
        return isinstance(self.settings["alpha"], float)

    def live(self, form: type[compiled.LiveTerm], *arguments: object) -> Live:
        return Live(columns=self.columns, form=form, arguments=(self.statistics, float(self.alpha), *arguments))


class Multinomial(Discrete[Counts]):
    name = "multinomial"
    statistics_type = Counts

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Counts | None) -> Counts:
        return Counts.from_batch(*batch, COUNTS, f"{cls.__name__}NB", n_jobs)

    def build_terms(self) -> list[Term]:
        return [Linear(columns=self.columns, slopes=self.log_probs)]

    def live_terms(self) -> list[Term]:
        return [self.live(compiled.LiveMultinomial)]

    @lazy
    def log_probs(self) -> Array:
        return log_shares(self.statistics.values + self.alpha)

    @property
    def n_parameters(self) -> int:
        return len(self.class_weights) * (len(self.columns) - 1)


class Complement(Multinomial):
    """A class's weights come from the counts of all the other classes."""

    name = "complement"

    def live_terms(self) -> list[Term]:
        with np.errstate(divide="ignore"):
            log_sums = np.log(self.others()).sum(axis=1) if self.settings["norm"] else None
        return [self.live(compiled.LiveComplement, log_sums)]

    def others(self) -> Array:
        counts = self.statistics.values
        others = np.zeros_like(counts) + self.alpha  # summed from both ends: a subtraction would cancel
        others[1:] += np.cumsum(counts[:-1], axis=0)
        others[:-1] += np.cumsum(counts[:0:-1], axis=0)[::-1]
        return others

    @lazy
    def log_probs(self) -> Array:
        # With alpha=0, a feature that only one class has gets the largest weight that is still a number.
        logs = np.maximum(log_shares(self.others()), np.log(sys.float_info.min))
        total = logs.sum(axis=1, keepdims=True)
        return logs / np.where(total < 0, total, -1) if self.settings["norm"] else -logs


class Bernoulli(Discrete[Counts]):
    name = "binary"
    statistics_type = Counts

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Counts | None) -> Counts:
        reading = (
            SHARES
            if settings["binarize"] is None
            else Reading(threshold=rounded_like(settings["binarize"], batch.table.float_type))
        )
        return Counts.from_batch(*batch, reading, "BernoulliNB", n_jobs)

    def build_terms(self) -> list[Term]:
        off, on = self.both_logs
        intercepts = np.where(off > -np.inf, off, 0)
        return [Linear(columns=self.columns, transform=self.transform, slopes=on - off, intercepts=intercepts)]

    def live_terms(self) -> list[Term]:
        return [replace(self.live(compiled.LiveBernoulli), transform=self.transform)]

    @property
    def transform(self) -> Transform:
        return SHARE if self.settings["binarize"] is None else Transform("threshold", self.settings["binarize"])

    def subtract(self, taken: Counts, removal: Removal) -> Counts:
        """The count of zeros cannot go below zero either."""
        left = self.statistics.subtract(taken, removal)
        refuse(left.values > (left.weight + compiled.RESIDUE * removal.peaks)[:, None], learned=False)
        return left

    @lazy
    def both_logs(self) -> tuple[Array, Array]:
        """The log probabilities of 0 and of 1."""
        weight, ones = self.statistics.weight[:, None], self.statistics.values
        with np.errstate(over="ignore"):
            zeros, total = np.maximum(weight - ones, 0) + self.alpha, weight + 2 * self.alpha
        if not np.isfinite(total).all():
            raise ValueError(TOO_MANY)
        with np.errstate(divide="ignore"):
            logs = [np.log(np.where(total > 0, part, 0.5)) for part in (zeros, ones + self.alpha)]
            scale = np.log(np.where(total > 0, total, 1))
        return logs[0] - scale, logs[1] - scale

    @property
    def log_probs(self) -> Array:
        return self.both_logs[1]

    @property
    def n_parameters(self) -> int:
        return self.statistics.values.size


class CodedCategorical(Discrete[CategoryCounts]):
    """CategoricalNB's: a cell is the number of its category."""

    name = "codes"
    statistics_type = CategoryCounts

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: CategoryCounts | None
    ) -> CategoryCounts:
        table, weights = batch.table, batch.weights.values
        check_length("min_categories", settings["min_categories"], table.n_cols, "feature")
        sizes = np.zeros(table.n_cols) + (settings["min_categories"] or 1)
        for start, block in table.blocks():
            counted = block if weights is None else block[weights[start : start + len(block)] > 0]
            sizes = np.maximum(sizes, np.trunc(counted.max(axis=0, initial=0)) + 1)
        if not np.isfinite(sizes).all():
            table.check_cells(0, False)
        stated = np.maximum(settings["min_categories"] or 1, 1 if known is None else known.sizes)
        for j in np.flatnonzero(sizes > np.maximum(stated, MOST_CATEGORIES)).tolist():
            raise ValueError(
                f"The model would be too large: {table.column_name(j)} holds the code {sizes[j] - 1:.16g}, and every "
                "smaller code would be a category too. The limit is 2^20, unless min_categories is more. Number the "
                "categories from 0, or use MixedNB with the kind 'categorical', which takes any values."
            )
        if known is not None:
            check_categories(len(known.weight), np.maximum(sizes, known.sizes), table)
        return CategoryCounts.from_batch(batch, lambda: sizes, False, n_jobs)

    def build_terms(self) -> list[Term]:
        return [CategoryLookup(columns=self.columns, tables=self.tables)]

    def live_terms(self) -> list[Term]:
        return [self.live(compiled.LiveCategories, False)]

    def subtract(self, taken: CategoryCounts, removal: Removal) -> CategoryCounts:
        """A feature's categories end at the largest code that is left."""
        left = self.statistics.subtract(taken, removal)
        least = np.broadcast_to(self.settings["min_categories"] or 1, len(self.columns))
        ends = [np.flatnonzero(run.any(axis=0)).max(initial=0) + 1 for run in left.split(left.values)]
        return left.resized(np.minimum(np.maximum(ends, least), left.sizes))

    @lazy
    def tables(self) -> tuple[Array, ...]:
        """Each column's categories x classes log probabilities."""
        return tuple((log_shares(column + self.alpha) if column.size else column).T for column in self.counts)

    @property
    def log_probs(self) -> list[Array]:
        return [table.T for table in self.tables]

    @property
    def counts(self) -> list[Array]:
        return self.statistics.split(self.statistics.values)

    @property
    def n_parameters(self) -> int:
        return len(self.class_weights) * int(np.maximum(self.statistics.sizes - 1, 0).sum())
