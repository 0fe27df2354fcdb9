"""This module casts a model's votes on rows that it has not learned, and gives their log-loss at any weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._encoding.cells import CodedRows
from .._model.calibration import Calibration
from .._model.clocks import Clocks
from .._model.layout import totals_of
from .._model.missing_votes import update_missing_votes
from .._model.model import Model
from .._model.sample import choose_balanced
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .folds import Random

MOST_HELD_OUT_ROWS = 15_000  # More rows would move a weight by only about a hundredth.
MOST_VOTES = 2**24  # The votes that are held take at most 64 MB.
LEAST_HELD_OUT_ROWS = 200  # This many rows are held whatever their votes take, since fewer would leave only noise.
BLOCK_VOTES = 2**17  # A block of this many votes and its copy stay in an L2 cache.
LARGEST_MARGIN = 50  # A vote's lead is cut here. A class is ruled out by then, and more would let one row set a weight.
MOST_EVIDENCE = 1e6  # All the rows count for at most this many, since beyond it the penalties are lost in rounding.


class Votes(NamedTuple):
    """The votes on a block of held-out rows, which is small enough for the work on it to stay in cache.

    A *point* is a weight for each voter, followed by a bias for each class.
    """

    values: Array  # It is voters x classes x rows. float32's rounding is far below what chance does to the weights.
    log_priors: Array  # There is one for each class.
    truth: Array  # This is each row's class.
    weights: Array  # Each row counts for this many.

    def scores(self, point: Array) -> Array:
        """Return the scores at that point, as classes x rows, without the priors."""
        n_voters, *shape = self.values.shape
        weights = point[:n_voters].astype(self.values.dtype)
        return (weights @ self.values.reshape(n_voters, -1)).reshape(shape) + point[n_voters:, None]

    def chain_to_point(self, slopes: Array) -> Array:
        """Return the slopes in the point that follow from slopes in the scores. It is the transpose of `scores`."""
        of_weights = self.values.reshape(len(self.values), -1) @ slopes.astype(self.values.dtype).ravel()
        return np.concatenate([of_weights, slopes.sum(axis=1)])

    def posterior(self, point: Array) -> tuple[float, Array]:
        """Return the summed log-loss, and the probabilities as classes x rows."""
        scores = self.scores(point) + self.log_priors[:, None]
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        totals = odds.sum(axis=0)
        return float(self.weights @ (np.log(totals) - scores[self.truth, np.arange(len(totals))])), odds / totals

    def gains(self) -> tuple[Array, Array]:
        """Return how fast the loss falls as each voter's weight leaves 0, and the variance of that by chance."""
        priors = np.exp(self.log_priors - self.log_priors.max())
        priors = (priors / priors.sum()).astype(self.values.dtype)
        means, squares = priors @ self.values, priors @ self.values**2
        own = self.values[:, self.truth, np.arange(len(self.truth))]
        return (own - means) @ self.weights, np.maximum(squares - means**2, 0) @ self.weights

    def gradient(self, proba: Array) -> Array:
        """Return the gradient of the loss at the point that gave those probabilities."""
        errors = proba * self.weights
        errors[self.truth, np.arange(len(self.truth))] -= self.weights
        return self.chain_to_point(errors)

    def hessian(self, proba: Array, voters: Array) -> Array:
        """Return the loss's Hessian in those voters' weights and in the biases.

        It is the covariance of the votes and the classes under the probabilities.
        """
        n_voters, mass = len(voters), proba * self.weights
        roots, centred = np.sqrt(mass, dtype=self.values.dtype), self.values[voters]
        centred -= np.einsum("vkn,kn->vn", centred, proba.astype(centred.dtype))[:, None]
        centred *= roots
        hessian, flat = np.empty((n_voters + len(proba),) * 2), centred.reshape(n_voters, proba.size)
        hessian[:n_voters, :n_voters] = flat @ flat.T
        hessian[:n_voters, n_voters:] = np.einsum("vkn,kn->vk", centred, roots)
        hessian[n_voters:, :n_voters] = hessian[:n_voters, n_voters:].T
        hessian[n_voters:, n_voters:] = np.diag(mass.sum(axis=1)) - mass @ proba.T
        return hessian

    def hessian_times(self, proba: Array, direction: Array) -> Array:
        """Return the Hessian times a direction, without forming the Hessian."""
        scores = self.scores(direction)
        return self.chain_to_point(proba * self.weights * (scores - (proba * scores).sum(axis=0)))


def most_voted_rows(n_votes: int, n_classes: int) -> int:
    """Return how many rows' votes may be held at once."""
    return min(MOST_HELD_OUT_ROWS, max(MOST_VOTES // (n_votes * n_classes), LEAST_HELD_OUT_ROWS))


def in_proportion(weights: Array, codes: Array, class_weights: Array) -> Array:
    """Return the weights of some rows, with the same sum but with the classes' shares as in `class_weights`."""
    sampled = np.bincount(codes, weights, len(class_weights))
    true_shares = np.where(sampled > 0, class_weights, 0) / class_weights[sampled > 0].sum()
    return weights / np.where(sampled > 0, sampled, 1)[codes] * (true_shares * sampled.sum())[codes]


def choose_rows(batch: Batch, rows: Array, most: int, class_weights: Array, random: Random) -> tuple[Array, Array]:
    """Return at most `most` of those rows of the batch, and how many rows each counts for.

    A rare class keeps all its rows, and the classes are weighted back to their shares of `class_weights`.
    """
    codes, weights = batch.labels.codes.array(), batch.weights
    rows = rows[choose_balanced(random.random(len(rows)), codes[rows], most)]
    if len(rows) > most:  # There are more classes than that, and each has kept a row.
        rows = np.sort(random.permutation(rows)[:most])
    own = np.ones(len(rows)) if weights.values is None else weights.values[rows]
    evidence = in_proportion(own, codes[rows], class_weights)
    return rows, evidence / max(compiled.row_weight_of(weights.typical), evidence.sum() / MOST_EVIDENCE)


class FoldVoter:
    """This casts the votes of one fold's model, at a weight of 1 each."""

    def __init__(self, fold: Model, log_priors: Array, clocks: Clocks | None, n_jobs: int | None) -> None:
        only_words = np.tile([1.0, 0, 0], (fold.encoder.schema.n_features, 1))  # See tokens.py for the other forms.
        plain = Calibration(np.ones(fold.n_votes), np.zeros(len(log_priors)), clocks=clocks, token_shares=only_words)
        self.scorers = update_missing_votes(replace(fold, calibration=plain)).scorers
        self.fold, self.log_priors, self.n_jobs = fold, np.where(fold.weight > 0, log_priors, -np.inf), n_jobs
        self.names, encodings = fold.vote_names, fold.encoder.encodings
        self.category_counts = {j: each for j, each in totals_of(fold).items() if encodings[j].kind == "categorical"}

    def vote(self, rows: CodedRows, truth: Array, evidence: Array) -> Iterator[Votes]:
        """Yield the votes on those rows, a block at a time. `truth` and `evidence` are as in `Votes`."""
        numbers, shape = rows.array, (len(self.names), len(self.log_priors))
        for j, counts in self.category_counts.items():
            if not counts.all():  # A category that only held-out rows have is one that the fold has never seen.
                numbers[np.isin(numbers[:, j], np.flatnonzero(counts == 0)), j] = len(counts)
        voter, size = self.scorers.voter(self.names, rows), shape[0] * shape[1]
        step = max(BLOCK_VOTES // size, 16)
        at_once = step * max(MOST_VOTES // (4 * step * size), 1)
        for first in range(0, len(truth), at_once):
            part = numbers[first : first + at_once]
            votes = np.empty(len(part) * size, np.float32)
            run(compiled.HeldOutVoting(voter, compiled.Dense(part), step, LARGEST_MARGIN, votes), self.n_jobs)
            for start in range(0, len(part), step):
                values, block = votes[start * size : (start + step) * size], slice(first + start, first + start + step)
                yield Votes(values.reshape(*shape, -1), self.log_priors, truth[block], evidence[block])
