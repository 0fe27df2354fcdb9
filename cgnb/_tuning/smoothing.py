"""This module runs GaussianNBCV's search, by each candidate's log-loss on held-out rows at each temperature."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import AUTO, Array, Settings
from .._data.tables import Table
from .._families.gaussian import Gaussian, Smoothing, smooth
from .._families.given import SmoothingSearch
from .._model.model import Model, Part
from .._model.scoring import scorer_input
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._terms.base import Context
from .folds import Split, measure_training_moments

HOTTEST = 1024.0  # This temperature undoes a thousand copies of one feature. Each next one is sqrt(2) lower.
TEMPERATURE_GRID = HOTTEST * 2 ** (-np.arange(compiled.N_TEMPERATURES) / 2)
MILDEST_FIRST = np.argsort(np.abs(np.log(TEMPERATURE_GRID)), kind="stable")
CANDIDATES: list[Settings] = [  # GaussianNB's defaults come first, and win ties.
    {"smoothing": smoothing, "var_smoothing": AUTO if exponent == -9 else float(f"1e{exponent}"), "pooling": pooling}
    for pooling in (0.0, 0.25, 0.5, 0.75, 1.0)
    for exponent in range(-9, 1)
    for smoothing in ("max", "feature")
]
# Candidates are scored together while classes x (features + a tile's 64 rows) is at most this, or about 100 MB.
TOGETHER_CELLS = 2**18
VARIANCE_RANGE = 2.0**900  # Within this, a squared deviation that matters neither overflows nor underflows.


class NormalCandidates(NamedTuple):
    """These are several candidates' normal models, in the form that `compiled.NormalLosses` scores."""

    means: Array  # (n_classes, n_features), shared by the candidates
    slopes: Array  # (n_classes, n_features, n_candidates): what each squared deviation is multiplied by
    constants: Array | None  # the same shape: what each observed cell adds, or None if no value can be missing
    starts: Array  # (n_classes, n_candidates): each score before any feature


class HeldOutSplit(NamedTuple):
    """This holds one split's held-out rows with their classes, and the model of its training rows."""

    model: Model
    table: Table
    truth: Array
    weights: Array | None
    n_jobs: int | None

    @property
    def weight(self) -> float:
        """Return the total weight of the held-out rows."""
        return len(self.truth) if self.weights is None else self.weights.sum()

    @property
    def priors(self) -> Array:
        """Return each class's prior. An impossible class gets 1, and its likelihood is made 0 instead."""
        return np.where(self.possible, self.model.priors.values, 1)

    @property
    def possible(self) -> Array:
        """Return for each class whether it has both training rows and a prior above 0."""
        return (self.model.class_weights > 0) & (self.model.priors.values > 0)

    def losses(self, candidates: Sequence[Settings]) -> Array:
        """Return the log-loss summed over the rows, as candidates x temperatures."""
        out, pending = np.zeros((len(candidates), len(TEMPERATURE_GRID))), np.ones(len(candidates))
        small = len(self.possible) * (self.table.n_cols + 64) <= TOGETHER_CELLS
        if small and self.possible.any() and not self.table.sparse:
            for first in range(0, len(candidates) - compiled.N_CANDIDATES + 1, compiled.N_CANDIDATES):
                group = slice(first, first + compiled.N_CANDIDATES)
                pending[group] = self.score_together(candidates[group], out[group])
        for c in np.flatnonzero(pending).tolist():
            out[c] = self.score_alone(candidates[c])
        return out

    def score_together(self, candidates: Sequence[Settings], out: Array) -> Array:
        """Fill `out`, of candidates x temperatures, with the losses of several candidates in one pass.

        Return 1 for each candidate whose variances or scores are too extreme for that, and 0 for the others.
        """
        possible, moments = self.possible, self.model.family.statistics
        skips_missing = self.model.encoder.skips_missing
        each = [smooth(moments, Smoothing.of(c), self.model.background.row_weight) for c in candidates]
        means, variances = each[0].means, np.stack([smoothed.variances for smoothed in each], axis=2)
        counted = self.model.class_weights > 0
        counted_means, counted_variances = means[counted, :, None], variances[counted]
        # A feature on which all the classes agree cannot change a probability, so it is left out.
        same_means = counted_means == counted_means[0]
        same_variances = (counted_variances == counted_variances[0]) & (counted_variances < np.inf)
        alike = (same_means & same_variances).all(axis=0)
        matters = counted[:, None, None] & ~alike
        usable = matters & (variances > 1 / VARIANCE_RANGE) & (variances < VARIANCE_RANGE)
        unsound = (matters & ~usable).any(axis=(0, 1)).astype(float)
        variances[~usable] = 1
        slopes, logs = -0.5 * usable / variances, np.log(variances)
        constants = (logs[counted].min(axis=0) - logs) / 2 * usable  # Taking the least keeps them small.
        starts = np.where(
            possible[:, None], np.zeros(len(candidates)) if skips_missing else constants.sum(axis=1), -np.inf
        )
        [(_, rows)] = self.table.parts()
        tables = NormalCandidates(means, slopes, constants if skips_missing else None, starts)
        job = compiled.NormalLosses(rows, self, HOTTEST, out, tables, unsound)
        run(job, self.n_jobs)
        return unsound

    def score_alone(self, candidate: Settings) -> Array:
        """Return one candidate's loss at each temperature, by its own scorer.

        A candidate that cannot answer gets the largest loss for every row.
        """
        model = replace(self.model, settings={**self.model.settings, **candidate})
        context = Context(model.class_weights, self.table.n_cols, model.encoder.skips_missing, self.table.sparse)
        worst = np.full(len(TEMPERATURE_GRID), compiled.LARGEST_LOSS * self.weight)
        out = np.zeros((1, len(TEMPERATURE_GRID)))
        try:
            terms = [term.compile(context) for term in model.terms]
        except ValueError:  # A variance is 0, or no class is possible.
            return worst
        scorer = compiled.Scorer(terms, np.where(self.possible, 0, -np.inf), context)
        [(_, rows)] = scorer_input(model, self.table).parts()
        job = compiled.ScorerLoss(rows, self, HOTTEST, out, scorer)
        return out[0] if run(job, self.n_jobs) else worst


def search_smoothing(model: Model, batch: Batch, splits: Iterable[Split], n_jobs: int | None) -> Model:
    """Return the model of that batch with the results of the search, from which it takes the best candidate."""
    losses = mean_losses(model, CANDIDATES, batch, splits, n_jobs)
    best = MILDEST_FIRST[np.argmin(losses[:, MILDEST_FIRST], axis=1)]
    return replace(model, given=SmoothingSearch(CANDIDATES, TEMPERATURE_GRID[best], losses.min(axis=1)))


def mean_losses(
    model: Model, candidates: Sequence[Settings], batch: Batch, splits: Iterable[Split], n_jobs: int | None
) -> Array:
    """Return the weighted mean log-loss of all the held-out rows, as candidates x temperatures."""
    codes, (weights, unit, _) = batch.labels.codes.array(), batch.weights
    losses, total = np.zeros((len(candidates), len(TEMPERATURE_GRID))), 0.0
    for held_out, moments in measure_training_moments(batch, splits, model.encoder.skips_missing, n_jobs):
        # A row whose class is not among the training rows says nothing about the candidates.
        rows = held_out[(moments.weight[codes[held_out]] > 0) & (True if weights is None else weights[held_out] > 0)]
        if len(rows):
            fold = replace(model, weight=moments.weight, parts=(Part(Gaussian, model.parts[0].columns, moments),))
            shares = None if weights is None else weights[rows] / unit
            split = HeldOutSplit(fold, batch.table.take(rows), codes[rows].astype(float), shares, n_jobs)
            losses += split.losses(candidates)
            total += split.weight
    return np.maximum(losses, 0) / (total or 1)  # Rounding can take a loss of 0 below it.
