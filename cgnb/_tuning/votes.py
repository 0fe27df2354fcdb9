"""A model's votes on rows that it has not learned, and their log-loss at any weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._encoding.coded import CodedRows
from .._model.calibration import Calibration, Experience
from .._model.gaps import with_gap_votes
from .._model.layout import totals_of
from .._model.model import Model
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .sampling import balanced, in_proportion

# Held-out rows of one call. More would move a weight by about a hundredth.
MOST_ROWS, MOST_VOTES, LEAST_ROWS = 15_000, 2**24, 200
BLOCK_VOTES = 2**17  # so that a block and its copy stay in an L2 cache
LARGEST_MARGIN = 50  # of one vote. A class is ruled out by then, and more would let one row decide a column's weight
MOST_EVIDENCE = 1e6  # rows' worth of weight: beyond this the penalties are lost in rounding


class Votes(NamedTuple):
    """Of some held-out rows: few enough that the work on them stays in cache."""

    values: Array  # voters x classes x rows. In float32, whose rounding is far below what chance does to the weights
    log_priors: Array
    truth: Array  # each row's class
    weights: Array

    def scores(self, point: Array) -> Array:
        """Classes x rows, without the priors. A point is the weights followed by the biases."""
        n_voters, *shape = self.values.shape
        weights = point[:n_voters].astype(self.values.dtype)
        return (weights @ self.values.reshape(n_voters, -1)).reshape(shape) + point[n_voters:, None]

    def pull(self, slopes: Array) -> Array:
        """The transpose of `scores`: from slopes in the scores to slopes in the point."""
        of_weights = self.values.reshape(len(self.values), -1) @ slopes.astype(self.values.dtype).ravel()
        return np.concatenate([of_weights, slopes.sum(axis=1)])

    def posterior(self, point: Array) -> tuple[float, Array]:
        """The summed log-loss, and the probabilities."""
        scores = self.scores(point) + self.log_priors[:, None]
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        totals = odds.sum(axis=0)
        return float(self.weights @ (np.log(totals) - scores[self.truth, np.arange(len(totals))])), odds / totals

    def gains(self) -> tuple[Array, Array]:
        """The fall in the loss with each voter's weight from 0, and its variance if the voter knew nothing."""
        priors = np.exp(self.log_priors - self.log_priors.max())
        priors = (priors / priors.sum()).astype(self.values.dtype)
        means, squares = priors @ self.values, priors @ self.values**2
        own = self.values[:, self.truth, np.arange(len(self.truth))]
        return (own - means) @ self.weights, np.maximum(squares - means**2, 0) @ self.weights

    def gradient(self, proba: Array) -> Array:
        errors = proba * self.weights
        errors[self.truth, np.arange(len(self.truth))] -= self.weights
        return self.pull(errors)

    def hessian(self, proba: Array) -> Array:
        """The covariance of the votes and of the classes' indicators, under the probabilities."""
        n_voters, mass = len(self.values), proba * self.weights
        roots, centred = np.sqrt(mass, dtype=self.values.dtype), self.spread(proba)
        hessian = np.empty((n_voters + len(proba),) * 2)
        hessian[:n_voters, :n_voters] = centred.reshape(n_voters, -1) @ centred.reshape(n_voters, -1).T
        hessian[:n_voters, n_voters:] = np.einsum("vkn,kn->vk", centred, roots)
        hessian[n_voters:, :n_voters] = hessian[:n_voters, n_voters:].T
        hessian[n_voters:, n_voters:] = np.diag(mass.sum(axis=1)) - mass @ proba.T
        return hessian

    def diagonal(self, proba: Array) -> Array:
        """Of the Hessian."""
        spread = self.spread(proba)
        return np.concatenate([np.einsum("vkn,vkn->v", spread, spread), (proba * (1 - proba)) @ self.weights])

    def spread(self, proba: Array) -> Array:
        """The votes less their means under the probabilities, scaled so that their squares sum to the variances."""
        centred = self.values - np.einsum("vkn,kn->vn", self.values, proba.astype(self.values.dtype))[:, None]
        centred *= np.sqrt(proba * self.weights, dtype=centred.dtype)
        return centred

    def hessian_times(self, proba: Array, direction: Array) -> Array:
        scores = self.scores(direction)
        return self.pull(proba * self.weights * (scores - (proba * scores).sum(axis=0)))


def chosen_rows(
    batch: Batch, class_weights: Array, row_size: int, random: Callable[[int], Array]
) -> tuple[Array, Array]:
    """Those that may be held out, and how many rows each counts for.

    The classes keep the shares of those weights. `row_size` is the number of votes times that of the classes.
    """
    table, labels, weights = batch
    codes, each = labels.codes.array(), np.ones(table.n_rows) if weights.values is None else weights.values
    most = min(MOST_ROWS, max(MOST_VOTES // row_size, LEAST_ROWS))
    rows = np.flatnonzero(each)
    rows = rows[balanced(random(len(rows)), codes[rows], most)]
    evidence = in_proportion(each[rows], codes[rows], class_weights)
    return rows, evidence / max(kernels.row_weight_of(weights.typical), evidence.sum() / MOST_EVIDENCE)


def votes_of(
    model: Model, rows: CodedRows, log_priors: Array, truth: Array, evidence: Array, n_jobs: int | None
) -> Iterator[Votes]:
    """Of a model without weights, in blocks."""
    numbers, n_classes = rows.array, len(log_priors)
    for j, seen in totals_of(model).items():
        if model.encoder.encodings[j].kind == "categorical" and not seen.all():  # only held-out rows have that level
            numbers[np.isin(numbers[:, j], np.flatnonzero(seen == 0)), j] = len(seen)
    log_priors = np.where(model.weight > 0, log_priors, -np.inf)
    plain = with_gap_votes(replace(model, calibration=Calibration.of(Experience.blank(model.n_votes, n_classes))))
    voter, step = plain.scorers.voter(model.vote_names, rows), max(BLOCK_VOTES // (model.n_votes * n_classes), 16)
    size = model.n_votes * n_classes
    votes = np.empty(len(truth) * size, np.float32)
    run(kernels.HeldOutVoting(voter, kernels.Dense(numbers), step, LARGEST_MARGIN, votes), n_jobs)
    for start in range(0, len(truth), step):
        values = votes[start * size : (start + step) * size].reshape(model.n_votes, n_classes, -1)
        yield Votes(values, log_priors, truth[start : start + step], evidence[start : start + step])
