"""Multinomial, complement and Bernoulli naive Bayes are one linear term; categorical is one lookup."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Self

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_length
from .._data.reader import Reader
from .._data.tables import Table
from .._runtime.dispatch import kernels
from .._statistics.counts import COUNTS, SHARES, CategoryCounts, Counts, Reading, check_categories
from .._statistics.removal import Removal, refuse
from .._terms.base import Term
from .._terms.linear import Linear
from .._terms.live import Live
from .._terms.lookup import LevelLookup
from .._terms.transforms import SHARE, Transform
from .snapshot import S, Settings, Snapshot, lazy

LEAST_ALPHA = 1e-10  # with force_alpha=False
TOO_MANY = "The counts and alpha add up to more than float64 can hold: rescale them."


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


class DiscreteSnapshot(Snapshot[S]):
    priors_name = "class_prior"

    def check(self) -> Self:
        check_length("alpha", self.settings["alpha"], self.schema.n_features, "feature")
        return super().check()

    @property
    def alpha(self) -> Array:
        return np.maximum(self.settings["alpha"], 0 if self.settings["force_alpha"] else LEAST_ALPHA)

    def learned_priors(self) -> Array:
        n_classes = len(self.schema.classes)
        return super().learned_priors() if self.settings["fit_prior"] else np.full(n_classes, 1 / n_classes)

    @property
    def fixed_log_priors(self) -> Array | None:
        return super().fixed_log_priors if self.stated_priors or self.settings["fit_prior"] else self.class_log_prior

    @property
    def can_be_live(self) -> bool:
        return isinstance(self.settings["alpha"], float)

    def live(self, form: type[kernels.LiveTerm], *arguments: object) -> Live:
        return Live(columns=self.all_columns, form=form, arguments=(self.statistics, float(self.alpha), *arguments))

    @property
    def n_free_priors(self) -> int:
        return super().n_free_priors * self.settings["fit_prior"]

    @property
    def class_log_prior(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.priors)


class MultinomialSnapshot(DiscreteSnapshot[Counts]):
    statistics_type = Counts
    reader = Reader("MultinomialNB", takes_sparse=True, absent_zeros=True)

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> Counts:
        return Counts.from_batch(*batch, COUNTS, cls.reader.owner, n_jobs)

    def build_terms(self) -> list[Term]:
        return [Linear(columns=self.all_columns, slopes=self.log_probs)]

    def live_terms(self) -> list[Term]:
        return [self.live(kernels.LiveMultinomial)]

    @lazy
    def log_probs(self) -> Array:
        return log_shares(self.statistics.values + self.alpha)

    @property
    def n_parameters(self) -> int:
        return len(self.schema.classes) * (self.schema.n_features - 1) + self.n_free_priors


class ComplementSnapshot(MultinomialSnapshot):
    """A class's weights come from the counts of all the other classes. Priors play no part."""

    reader = Reader("ComplementNB", takes_sparse=True, absent_zeros=True)

    def live_terms(self) -> list[Term]:
        with np.errstate(divide="ignore"):
            log_sums = np.log(self.others()).sum(axis=1) if self.settings["norm"] else None
        return [self.live(kernels.LiveComplement, log_sums)]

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

    @lazy
    def log_priors(self) -> Array:
        return np.where(self.alive > 0, 0, -np.inf) if self.alive.any() else super().log_priors

    @property
    def fixed_log_priors(self) -> Array:
        return np.zeros(len(self.schema.classes))

    def with_priors(self, priors: list[float]) -> Self:
        raise AttributeError("ComplementNB does not use priors, so assigning class_prior_ could have no effect.")

    @property
    def n_free_priors(self) -> int:
        return 0


def rounded_like(threshold: float, table: Table) -> float:
    """NumPy, and so scikit-learn, compares an array with a float in the array's own precision."""
    with np.errstate(over="ignore"):
        return threshold and min(float(table.float_type.type(threshold)), sys.float_info.max)


class BernoulliSnapshot(DiscreteSnapshot[Counts]):
    statistics_type = Counts
    reader = Reader("BernoulliNB", takes_sparse=True, absent_zeros=True)

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> Counts:
        reading = (
            SHARES
            if settings["binarize"] is None
            else Reading(threshold=rounded_like(settings["binarize"], batch.table))
        )
        return Counts.from_batch(*batch, reading, cls.reader.owner, n_jobs)

    def build_terms(self) -> list[Term]:
        off, on = self.both_logs
        intercepts = np.where(off > -np.inf, off, 0)
        return [Linear(columns=self.all_columns, transform=self.transform, slopes=on - off, intercepts=intercepts)]

    def live_terms(self) -> list[Term]:
        return [replace(self.live(kernels.LiveBernoulli), transform=self.transform)]

    def suiting(self, table: Table) -> Self:
        threshold = self.settings["binarize"]
        if not threshold or (rounded := rounded_like(threshold, table)) <= threshold:  # no cell can lie between
            return self
        if rounded not in self.by_threshold:
            self.by_threshold[rounded] = replace(self, settings={**self.settings, "binarize": rounded})
        return self.by_threshold[rounded]

    @lazy
    def by_threshold(self) -> dict[float, Self]:
        return {}

    def bound(self, scorer: kernels.Scorer) -> kernels.Scorer:
        threshold = self.settings["binarize"]
        if threshold and (threshold > 2048 or float(np.float16(threshold)) != threshold):
            scorer.threshold = threshold
        return super().bound(scorer)

    @property
    def transform(self) -> Transform:
        return SHARE if self.settings["binarize"] is None else Transform("threshold", self.settings["binarize"])

    def statistics_without(self, taken: Counts, removal: Removal) -> Counts:
        """The count of zeros cannot go below zero either."""
        left = self.statistics.subtract(taken, removal)
        refuse(left.values > (left.weight + kernels.RESIDUE * removal.peaks)[:, None], learned=False)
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

    def check_cells(self, table: Table, first: int) -> None:
        super().check_cells(table, first)
        if self.settings["binarize"] is None:
            SHARES.check(table, first, self.reader.owner)

    @property
    def n_parameters(self) -> int:
        return self.statistics.values.size + self.n_free_priors


def level_tables(counts: list[Array], alpha: float | Array) -> tuple[Array, ...]:
    """From each column's classes x levels counts, its levels x classes log probabilities."""
    return tuple((log_shares(column + alpha) if column.size else column).T for column in counts)


class CategoricalSnapshot(DiscreteSnapshot[CategoryCounts]):
    statistics_type = CategoryCounts
    reader = Reader("CategoricalNB")

    @classmethod
    def summarise(cls, settings: Settings, batch: Batch, n_jobs: int | None, known: Self | None) -> CategoryCounts:
        table, _, (weights, _) = batch
        check_length("min_categories", settings["min_categories"], table.n_cols, "feature")
        sizes = np.zeros(table.n_cols) + (settings["min_categories"] or 1)
        for start, block in table.blocks():
            counted = block if weights is None else block[weights[start : start + len(block)] > 0]
            sizes = np.maximum(sizes, np.trunc(counted.max(axis=0, initial=0)) + 1)
        if not np.isfinite(sizes).all():
            table.check_cells(0, False)
        if known is not None:
            check_categories(len(known.schema.classes), np.maximum(sizes, known.statistics.sizes), table)
        return CategoryCounts.from_batch(*batch, sizes, False, n_jobs)

    def build_terms(self) -> list[Term]:
        return [LevelLookup(columns=self.all_columns, tables=self.tables)]

    def live_terms(self) -> list[Term]:
        return [self.live(kernels.LiveLevels, False)]

    def statistics_without(self, taken: CategoryCounts, removal: Removal) -> CategoryCounts:
        """A feature's categories end at the largest code that is left."""
        left = self.statistics.subtract(taken, removal)
        least = np.broadcast_to(self.settings["min_categories"] or 1, self.schema.n_features)
        ends = [np.flatnonzero(run.any(axis=0)).max(initial=0) + 1 for run in left.split(left.values)]
        return left.only([np.arange(int(size)) for size in np.minimum(np.maximum(ends, least), left.sizes)])

    @lazy
    def tables(self) -> tuple[Array, ...]:
        return level_tables(self.counts, self.alpha)

    @property
    def log_probs(self) -> list[Array]:
        return [table.T for table in self.tables]

    @property
    def counts(self) -> list[Array]:
        return self.statistics.split(self.statistics.values)

    def levels(self, j: int) -> range:
        return range(self.statistics.sizes[j])

    @property
    def n_parameters(self) -> int:
        return len(self.schema.classes) * int(np.maximum(self.statistics.sizes - 1, 0).sum()) + self.n_free_priors
