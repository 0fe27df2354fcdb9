"""The families of MultinomialNB, ComplementNB and BernoulliNB, each a linear term, and of CategoricalNB, a lookup."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_length
from .._runtime.dispatch import compiled
from .._statistics.counts import COUNTS, SHARES, CategoryCounts, Counts, Reading, check_categories
from .._statistics.removal import Removal, refuse
from .._terms.base import Live, Term
from .._terms.linear import Linear, log_sigmoid
from .._terms.lookup import CategoryLookup
from .._terms.transforms import SHARE, Transform, round_like
from .base import Family, S, lazy
from .categorical import LiveCategoryParameters
from .ratios import TOO_MANY, log_shares

LEAST_ALPHA = 1e-10  # With force_alpha=False, alpha is raised to this, as in scikit-learn.
MOST_CODES = 2**20  # A feature with a code beyond a million surely holds dates or identifiers.


class LiveCountParameters(NamedTuple):
    """The settings that the live multinomial, complement and Bernoulli terms need beside the counts."""

    alpha: float
    norm: bool  # This is ComplementNB's parameter of that name.


class Discrete(Family[S]):
    """The base of the families whose counts are smoothed by scikit-learn's `alpha`."""

    def check(self) -> None:
        check_length("alpha", self.settings["alpha"], len(self.columns), "feature")

    @property
    def alpha(self) -> Array:
        """Return the pseudocount: one number, or one for each feature."""
        return np.asarray(np.maximum(self.settings["alpha"], 0 if self.settings["force_alpha"] else LEAST_ALPHA))

    @property
    def can_be_live(self) -> bool:
        return isinstance(self.settings["alpha"], float)

    def build_linear_term(self, table: Array) -> Linear:
        """Return the term of slopes with shape (n_features, padded classes). Smoothing makes them finite."""
        slopes = table[:, : len(self.class_weights)].T
        return Linear(columns=self.columns, slopes=slopes, table=table if self.alpha.all() else None)

    def live(self, form: type[compiled.LiveTerm]) -> Live:
        """Return a live term of that compiled form, over this family's counts."""
        parameters = LiveCountParameters(float(self.alpha), self.settings.get("norm", False))
        return Live(columns=self.columns, form=form, statistics=self.statistics, parameters=parameters)


class Multinomial(Discrete[Counts]):
    """The family in which a row's counts are draws from its class's distribution over the features."""

    name = "multinomial"
    statistics_type = Counts

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Counts | None) -> Counts:
        return Counts.from_batch(*batch, COUNTS, f"{cls.__name__}NB", n_jobs)

    def build_terms(self) -> list[Term]:
        with np.errstate(over="ignore"):
            table = self.tabulate(self.statistics.values.sum(axis=1))
        return [self.build_linear_term(table)]

    def live_terms(self) -> list[Term]:
        return [self.live(compiled.LiveMultinomial)]

    def tabulate(self, totals: Array) -> Array:
        """Return the table of the slopes, given each class's sum of its counts."""
        return compiled.LogShares(self.statistics.values, self.alpha, self.smooth_totals(totals)).make_table()

    def smooth_totals(self, totals: Array) -> Array:
        """Return sums of counts with every feature's alpha added, or raise a ValueError if they overflow."""
        totals = totals + self.alpha.sum() * (len(self.columns) // self.alpha.size)
        if not compiled.all_finite(totals):
            raise ValueError(TOO_MANY)
        return totals

    @property
    def log_probs(self) -> Array:
        """Return the slopes, as classes x features. scikit-learn calls them `feature_log_prob_`."""
        return cast(Linear, self.terms[0]).slopes

    @property
    def n_parameters(self) -> int:
        return len(self.class_weights) * (len(self.columns) - 1)


class Complement(Multinomial):
    """The family in which a class's weights come from the counts of all the other classes."""

    name = "complement"

    def live_terms(self) -> list[Term]:
        return [self.live(compiled.LiveComplement)]

    def tabulate(self, totals: Array) -> Array:
        # The classes before and after each one are summed apart, since subtracting from the total would lose digits.
        others = np.zeros(len(totals))
        others[1:] = totals[:-1].cumsum()
        others[:-1] += totals[:0:-1].cumsum()[::-1]
        tabulate = partial(compiled.ComplementLogShares, self.statistics.values, self.alpha, self.smooth_totals(others))
        factors = np.full(len(totals), -1.0)
        if self.settings["norm"]:
            unscaled = tabulate(factors)
            unscaled.make_table()
            factors = 1 / np.where(unscaled.sums < 0, unscaled.sums, -1)
        return tabulate(factors).make_table()


class Bernoulli(Discrete[Counts]):
    """The family in which each feature is present or absent, and both count as evidence."""

    name = "binary"
    statistics_type = Counts

    @classmethod
    def measure(cls, batch: Batch, settings: Settings, n_jobs: int | None, known: Counts | None) -> Counts:
        if settings["binarize"] is None:
            reading = SHARES
        else:
            reading = Reading(threshold=round_like(settings["binarize"], batch.table.float_type))
        return Counts.from_batch(*batch, reading, "BernoulliNB", n_jobs)

    def build_terms(self) -> list[Term]:
        weight = self.statistics.weight
        if float(weight.max()) + 2 * float(self.alpha.max()) == np.inf:
            raise ValueError(TOO_MANY)
        odds = compiled.LogOdds(self.statistics.values, self.alpha, weight)
        term = self.build_linear_term(odds.make_table())
        return [replace(term, transform=self.transform, constants=odds.sums, implies_intercepts=True)]

    def live_terms(self) -> list[Term]:
        return [replace(self.live(compiled.LiveBernoulli), transform=self.transform)]

    @property
    def transform(self) -> Transform:
        return SHARE if self.settings["binarize"] is None else Transform("threshold", self.settings["binarize"])

    def subtract(self, taken: Counts, removal: Removal) -> Counts:
        """Return what is left, and refuse if a feature would be present in more rows than its class has."""
        left = self.statistics.subtract(taken, removal)
        refuse(left.values > (left.weight + compiled.RESIDUE * removal.peaks)[:, None], learned=False)
        return left

    @lazy
    def log_probs(self) -> Array:
        """Return the log probability that each feature is 1, as classes x features."""
        return log_sigmoid(cast(Linear, self.terms[0]).slopes)

    @property
    def n_parameters(self) -> int:
        return self.statistics.values.size


class CodedCategorical(Discrete[CategoryCounts]):
    """The family of CategoricalNB, in which a cell is already the number of its category."""

    name = "codes"
    statistics_type = CategoryCounts

    @classmethod
    def measure(
        cls, batch: Batch, settings: Settings, n_jobs: int | None, known: CategoryCounts | None
    ) -> CategoryCounts:
        """Return the counts, after a first pass that finds each feature's largest code."""
        table, weights = batch.table, batch.weights.values
        check_length("min_categories", settings["min_categories"], table.n_cols, "feature")
        sizes = np.zeros(table.n_cols) + (settings["min_categories"] or 1)
        for start, block in table.blocks():
            counted = block if weights is None else block[weights[start : start + len(block)] > 0]
            sizes = np.maximum(sizes, np.trunc(counted.max(axis=0, initial=0)) + 1)
        if not np.isfinite(sizes).all():
            table.check_cells(0, False)
        stated = np.maximum(settings["min_categories"] or 1, 1 if known is None else known.sizes)
        too_large = np.flatnonzero(sizes > np.maximum(stated, MOST_CODES))
        if len(too_large):
            j = int(too_large[0])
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
        parameters = LiveCategoryParameters(alpha=float(self.alpha), pooled=False, borrows=False)
        return [
            Live(columns=self.columns, form=compiled.LiveCategories, statistics=self.statistics, parameters=parameters)
        ]

    def subtract(self, taken: CategoryCounts, removal: Removal) -> CategoryCounts:
        """Return what is left, with each feature's categories ending at the largest code that still has rows."""
        left = self.statistics.subtract(taken, removal)
        least = np.broadcast_to(self.settings["min_categories"] or 1, len(self.columns))
        ends = [np.flatnonzero(run.any(axis=0)).max(initial=0) + 1 for run in left.split(left.values)]
        return left.resize(np.minimum(np.maximum(ends, least), left.sizes))

    @lazy
    def tables(self) -> tuple[Array, ...]:
        """Return each column's log probabilities, as categories x classes."""
        return tuple((log_shares(column + self.alpha) if column.size else column).T for column in self.counts)

    @property
    def log_probs(self) -> list[Array]:
        return [table.T for table in self.tables]

    @property
    def counts(self) -> list[Array]:
        """Return each column's counts, as classes x categories."""
        return self.statistics.split(self.statistics.values)

    @property
    def n_parameters(self) -> int:
        return len(self.class_weights) * int(np.maximum(self.statistics.sizes - 1, 0).sum())
