"""The snapshots of Bernoulli, multinomial, complement and categorical naive Bayes."""

from __future__ import annotations

import sys
from typing import Any, NoReturn, Self

import numpy as np

from .._data.checks import Array, Weights, check_length
from .._data.labels import Labels
from .._data.tables import Table
from .._estimators.naive import NaiveSnapshot, Profile
from .._runtime.dispatch import kernels
from .._statistics.counts import COUNTS, SHARES, CategoryCounts, Counts, Reading
from .snapshot import S, Settings, lazy

LEAST_ALPHA = 1e-10  # with force_alpha=False


def log_shares(counts: Array) -> Array:
    """The log of each count's share along the last axis. With no counts at all, the shares are equal."""
    with np.errstate(over="ignore", divide="ignore"):
        total = counts.sum(axis=-1, keepdims=True)
        if not np.isfinite(total).all():
            raise ValueError("The counts and alpha add up to more than float64 can hold: rescale them.")
        if not total.all():
            counts, total = np.where(total > 0, counts, 1), np.where(total > 0, total, counts.shape[-1])
        return np.log(counts) - np.log(total)


def times(counts: Array, logs: Array) -> Array:
    """A count of 0 adds nothing, even if its log is infinite."""
    return counts * np.where(counts == 0, 0, logs)


class DiscreteSnapshot(NaiveSnapshot[S]):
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
    def n_free_priors(self) -> int:
        return super().n_free_priors * self.settings["fit_prior"]

    @property
    def class_log_prior(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.priors)


class MultinomialSnapshot(DiscreteSnapshot[Counts]):
    statistics_type = Counts
    owner = "MultinomialNB"
    takes_sparse = True

    @staticmethod
    def reading(settings: Settings) -> Reading:
        return COUNTS

    @classmethod
    def from_batch(
        cls, settings: Settings, table: Table, labels: Labels, weights: Weights, n_jobs: int | None, old: Self | None
    ) -> Counts:
        return Counts.from_batch(table, labels, weights, cls.reading(settings), cls.owner, n_jobs)

    def estimate(self) -> Array:
        return log_shares(self.statistics.values + self.alpha)

    @lazy
    def log_probs(self) -> Array:
        return self.estimate()

    def linear_form(self) -> tuple[Array, Array]:
        """Each class's weights and its offset."""
        return self.log_probs, self.log_priors

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        weights, offsets = self.linear_form()
        origins, reading = np.zeros(self.schema.n_features), tuple(self.reading(self.settings))
        scorer = kernels.Linear(np.ascontiguousarray(weights.T), offsets, origins, reading, sparse, joint)
        return scorer.fall_back_on(self.log_priors)

    def refuse_row(self, table: Table, row: int) -> NoReturn:
        self.reading(self.settings).check(table, row, self.owner)
        super().refuse_row(table, row)

    def terms(self, block: Array, columns: Any) -> Array:
        return times(block[:, :, None], self.log_probs[:, columns].T)

    def profile(self, j: int) -> Profile:
        return Profile(np.exp(self.log_probs[:, [j]]), "share of the class's counts", levels=[""])

    @property
    def n_parameters(self) -> int:
        return len(self.schema.classes) * (self.schema.n_features - 1) + self.n_free_priors


class ComplementSnapshot(MultinomialSnapshot):
    """A class's weights come from the counts of all the other classes. Priors play no part."""

    owner = "ComplementNB"

    def estimate(self) -> Array:
        cells = self.statistics.values
        others = np.zeros_like(cells) + self.alpha  # summed from both ends: a subtraction would cancel
        others[1:] += np.cumsum(cells[:-1], axis=0)
        others[:-1] += np.cumsum(cells[:0:-1], axis=0)[::-1]
        # With alpha=0, a feature that only one class has gets the largest weight that is still a number.
        logs = np.maximum(log_shares(others), np.log(sys.float_info.min))
        total = logs.sum(axis=1, keepdims=True)
        return logs / np.where(total < 0, total, -1) if self.settings["norm"] else -logs

    @lazy
    def log_priors(self) -> Array:
        if not self.alive.any():
            self.check_possible()
        return np.where(self.alive > 0, 0, -np.inf)

    def with_priors(self, priors: list[float]) -> Self:
        raise AttributeError("ComplementNB does not use priors, so assigning class_prior_ could have no effect.")

    def profile(self, j: int) -> Profile:
        return Profile(self.log_probs[:, [j]], "weight of one count", levels=[""])

    @property
    def n_free_priors(self) -> int:
        return 0


class BernoulliSnapshot(MultinomialSnapshot):
    owner = "BernoulliNB"

    @staticmethod
    def reading(settings: Settings) -> Reading:
        return SHARES if settings["binarize"] is None else Reading(threshold=settings["binarize"])

    @lazy
    def both_logs(self) -> tuple[Array, Array]:
        """The log probabilities of 0 and of 1."""
        weight, ones = self.statistics.weight[:, None], self.statistics.values
        zeros = np.maximum(weight - ones, 0) + self.alpha
        total = weight + 2 * self.alpha
        with np.errstate(divide="ignore"):
            logs = [np.log(np.where(total > 0, part, 0.5)) for part in (zeros, ones + self.alpha)]
            scale = np.log(np.where(total > 0, total, 1))
        return logs[0] - scale, logs[1] - scale

    def estimate(self) -> Array:
        return self.both_logs[1]

    def linear_form(self) -> tuple[Array, Array]:
        off, on = self.both_logs
        return on - off, self.log_priors + off.sum(axis=1, where=off > -np.inf)

    def terms(self, block: Array, columns: Any) -> Array:
        threshold = self.settings["binarize"]
        x = (block if threshold is None else 1.0 * (block > threshold))[:, :, None]
        off, on = (logs[:, columns].T for logs in self.both_logs)
        return times(x, on) + times(1 - x, off)

    def profile(self, j: int) -> Profile:
        return Profile(np.exp([logs[:, j] for logs in self.both_logs]).T, levels=[0, 1])

    @property
    def n_parameters(self) -> int:
        return self.statistics.values.size + self.n_free_priors


class CategoricalSnapshot(DiscreteSnapshot[CategoryCounts]):
    statistics_type = CategoryCounts
    owner = "CategoricalNB"

    @classmethod
    def from_batch(
        cls, settings: Settings, table: Table, labels: Labels, weights: Weights, n_jobs: int | None, old: Self | None
    ) -> CategoryCounts:
        check_length("min_categories", settings["min_categories"], table.n_cols, "feature")
        sizes = np.zeros(table.n_cols) + (settings["min_categories"] or 1)
        for start, block in table.blocks():
            counted = block if weights.values is None else block[weights.values[start : start + len(block)] > 0]
            sizes = np.maximum(sizes, np.trunc(counted.max(axis=0, initial=0)) + 1)
        if not np.isfinite(sizes).all():
            table.check_cells(0, False)
        return CategoryCounts.from_batch(table, labels, weights, sizes, False, n_jobs)

    @lazy
    def log_probs(self) -> list[Array]:
        return [log_shares(counts + self.alpha) if counts.size else counts for counts in self.counts]

    @property
    def counts(self) -> list[Array]:
        return self.statistics.split(self.statistics.values)

    def build_scorer(self, joint: bool, sparse: bool) -> kernels.Scorer:
        entries, sizes = np.ascontiguousarray(np.hstack(self.log_probs).T), self.statistics.sizes.astype(float)
        return kernels.Categories(entries, self.log_priors, sizes, self.gaps, joint).fall_back_on(self.log_priors)

    def refuse_row(self, table: Table, row: int) -> NoReturn:
        table.check_cells(row, self.gaps)
        table.check_above(-1, self.owner)
        super().refuse_row(table, row)

    def terms(self, block: Array, columns: Any) -> Array:
        terms = np.zeros((*block.shape, len(self.schema.classes)))
        for place, j in enumerate(np.arange(self.schema.n_features)[columns]):
            known = np.flatnonzero(block[:, place] < (self.statistics.sizes[j] or -np.inf))
            terms[known, place] = self.log_probs[j].T[block[known, place].astype(int)]
        return terms

    def levels(self, j: int) -> list[Any]:
        return list(range(self.statistics.sizes[j]))

    def profile(self, j: int) -> Profile:
        return Profile(np.exp(self.log_probs[j]), levels=self.levels(j))

    @property
    def n_parameters(self) -> int:
        return len(self.schema.classes) * int(np.maximum(self.statistics.sizes - 1, 0).sum()) + self.n_free_priors
