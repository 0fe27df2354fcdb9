"""Weights that go on learning: the votes on a new row, taken before it is learned, are held-out votes."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._encoding.cells import Cells
from .._model import learning
from .._model.calibration import Calibration, Experience
from .._model.draft import Draft
from .._model.measuring import measure
from .._model.model import Model
from .._runtime.dispatch import kernels
from .._runtime.reporting import quiet
from .optimiser import minimised, with_gains
from .votes import Votes, chosen_rows, votes_of

# Of the model's weight. Such a batch changes the votes, so some of it is learned before the rest votes.
LARGE_SHARE = 0.25
RECENT_ROWS = 32  # enough to tell rows that come sorted by class from a random order
SURPRISE = 4.0  # standard deviations of chi-squared, beyond which the classes' shares have shifted
SORTED_STEPS = 6  # all one way, which chance gives once in 2,500
TRUST = 0.25  # the curvature of one row's log-loss in the weight of a telling vote
MATURE_ROWS = 100  # of a class, with which its votes are about half as noisy as they are telling
SHIFT_STEPS = 10  # of proportional fitting, which needs only to come near
# One-row learning sets the weights again once the rows have grown by this share, within these bounds.
GROWTH, FEWEST_ROWS, MOST_ROWS = 1 / 8, 8, 1024


def experienced(model: Model, batch: Batch, n_jobs: int | None) -> Experience:
    """The model's experience after a batch that it has not learned, and whose classes it has."""
    assert model.calibration is not None
    experience, batch_weight = model.calibration.experience, _weight_of_classes(batch)
    if not batch_weight.any():
        return experience
    with quiet():  # learning the batch gives the warnings
        blocks, is_sorted = _held_out_votes(model, batch, batch_weight, n_jobs)
    # An early row was judged by an early model, so it counts only in proportion to the rows that were known then.
    experience = experience.faded(model.weight.sum() / (model.weight.sum() + batch_weight.sum()))
    if not blocks:
        return experience
    counts = _weight_of_votes(blocks) * (sum(len(votes.truth) for votes in blocks) / _weight_of_votes(blocks).sum())
    recent = counts + experience.recent * min(max(RECENT_ROWS - counts.sum(), 0) / (experience.recent.sum() or 1), 1)
    experience = experience._replace(recent=recent * min(RECENT_ROWS / recent.sum(), 1))
    n_learned = model.weight.sum() / batch_weight.sum() * batch.table.n_rows
    if not _has_shifted(recent, blocks[0].log_priors, n_learned):
        return minimised(with_gains(experience, blocks), blocks)
    n_youngest = np.exp(blocks[0].log_priors[counts > 0].min()) * n_learned
    return _after_shift(experience, blocks, is_sorted, counts, n_youngest / (n_youngest + MATURE_ROWS))


def _after_shift(
    experience: Experience, blocks: list[Votes], is_sorted: Array, counts: Array, maturity: float
) -> Experience:
    """For rows that are no random draw. A class among them that has only begun makes them count for less: `maturity`.

    Rows that are sorted by a column lie beyond all that it has seen, so they cannot test it. But the shift shows that
    it matters, so they hold its weight at 1 and the biases at 0, as in plain naive Bayes.
    """
    blocks = [votes._replace(values=votes.values * ~is_sorted[:, None, None]) for votes in blocks]
    experience, trust = with_gains(experience, blocks), is_sorted * TRUST * counts.sum()
    experience = experience._replace(gains=experience.gains + trust, variances=experience.variances + trust)
    strengths = np.append(trust, np.full(len(counts), trust.max()))
    plain = np.append(np.ones(len(trust)), np.zeros(len(counts)))
    experience = experience._replace(
        gradient=experience.gradient + strengths * (experience.point - plain),
        curvature=experience.curvature + (np.diag(strengths) if experience.curvature.ndim == 2 else strengths),
    )
    blocks = [votes._replace(weights=votes.weights * maturity) for votes in blocks]
    after = minimised(experience, _without_shift(blocks, experience.point))
    of_votes = (slice(len(trust)),) * after.curvature.ndim  # these rows' own priors say nothing of the biases
    curvature = np.array(experience.curvature if experience.curvature.ndim == after.curvature.ndim else after.curvature)
    curvature[of_votes] = after.curvature[of_votes]
    return after._replace(curvature=curvature)


def _weight_of_classes(batch: Batch) -> Array:
    return np.bincount(batch.labels.codes.array(), batch.weights.values, len(batch.labels.classes)).astype(float)


def _weight_of_votes(blocks: list[Votes]) -> Array:
    return np.sum([np.bincount(votes.truth, votes.weights, len(votes.log_priors)) for votes in blocks], axis=0)


def _held_out_votes(model: Model, batch: Batch, batch_weight: Array, n_jobs: int | None) -> tuple[list[Votes], Array]:
    """And for each vote, whether the rows are sorted by its column."""
    table, labels, weights = batch
    random, places = np.random.default_rng(0), np.array(model.classes.places(labels.classes))
    rows, evidence = chosen_rows(batch, batch_weight, model.n_votes * len(model.classes), random.random)
    voter = replace(model, settings={**model.settings, "priors": None}, assigned_priors=None, calibration=None)
    if len(rows) > 1 and _changes_votes(model, batch, batch_weight, places):
        half = np.sort(random.permutation(len(rows))[: max(len(rows), table.n_rows) // 2])
        rows, evidence = rows[half], evidence[half]
        others = np.ones(table.n_rows) if weights.values is None else weights.values.copy()
        others[rows] = 0
        rest = batch._replace(weights=weights._replace(values=others))
        voter = learning.merge(voter, measure(voter.recipe, voter.settings, rest, n_jobs, voter))
    truth = places[labels.codes.array()[rows]]
    known = voter.weight[truth] > 0  # any other row says nothing about the weights
    is_sorted = np.zeros(model.n_votes, bool)
    if not known.any() or np.count_nonzero(voter.weight) < 2:
        return [], is_sorted
    numbers = Cells(table, voter.encoder.encodings, n_jobs).for_scoring(False).take(rows[known])
    steps = np.diff(numbers.array, axis=0)
    steps[:, list(numbers.texts)] = 0  # their numbers only count the rows
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    is_sorted[: table.n_cols] = (np.minimum(rises, falls) == 0) & (rises + falls >= SORTED_STEPS)
    try:
        return list(votes_of(voter, numbers, voter.log_priors, truth[known], evidence[known], n_jobs)), is_sorted
    except ValueError:  # the rows so far define no terms, which later ones may mend
        return [], is_sorted


def _changes_votes(model: Model, batch: Batch, batch_weight: Array, places: Array) -> bool:
    """Whether the batch is large, or may bring the first rows of a class or a column."""
    is_open = any(encoding.kind is None for encoding in model.encoder.encodings)
    return is_open or not model.weight[places].all() or batch_weight.sum() > LARGE_SHARE * model.weight.sum()


def _has_shifted(counts: Array, log_priors: Array, n_learned: float) -> bool:
    """Whether those counts are unlike a draw by the priors, which came from so many rows."""
    possible, n_rows = log_priors > -np.inf, counts.sum()
    expected, freedom = n_rows * np.exp(log_priors[possible]), possible.sum() - 1
    chi_squared = ((counts[possible] - expected) ** 2 / expected).sum() / (1 + n_rows / max(n_learned, 1))
    variance = 2 * freedom + max((1 / expected).sum() - (freedom + 1) ** 2 / n_rows, 0)
    return bool(chi_squared > freedom + SURPRISE * np.sqrt(variance))


def _without_shift(blocks: list[Votes], point: Array) -> list[Votes]:
    """Only the differences among these rows, with priors of their own: what they share would mislead the rest."""
    counts = _weight_of_votes(blocks)
    means = sum(votes.values @ votes.weights for votes in blocks) / counts.sum()
    with np.errstate(divide="ignore"):
        blocks = [each._replace(values=each.values - means[..., None], log_priors=np.log(counts)) for each in blocks]
    for _ in range(SHIFT_STEPS):
        expected = sum(votes.posterior(point)[1] @ votes.weights for votes in blocks)
        log_priors = blocks[0].log_priors + np.log((counts + 1e-9) / (expected + 1e-9))
        blocks = [votes._replace(log_priors=log_priors) for votes in blocks]
    return blocks


class TeachingDraft(Draft):
    """It holds the rows that it has learned only until it is finished, when they join the experience.

    Finishing leaves the weights, and so the answers, as they are. Once enough rows have come it declines one, and the
    general merge sets the weights.
    """

    def __init__(self, before: Model, model: Model, learner: kernels.Learner) -> None:
        super().__init__(before, model, learner)
        assert before.calibration is not None
        self.before, self.has_forgotten = before, False
        self.has_gap_votes = before.calibration.gap_votes is not None  # which would tell of a forgotten row
        self.learn = self.learn_and_hold
        self.rows: list[tuple[object, object, object]] = []
        n_due = min(max(GROWTH * before.weight.sum(), FEWEST_ROWS), MOST_ROWS)
        self.room = n_due - before.calibration.experience.n_unused

    def learn_and_hold(self, estimator: object, x: object, y: object, weight: object, sign: int) -> bool:
        needs_merge = len(self.rows) >= self.room if sign > 0 else self.has_gap_votes
        if needs_merge or not self.learner.learn(estimator, x, y, weight, sign):
            return False
        if sign > 0:
            self.rows.append((copy.copy(x), y, weight))
        else:
            self.has_forgotten = True
        return True

    def finish(self) -> Model:
        model, calibration, encoder = super().finish(), self.before.calibration, self.before.encoder
        assert calibration is not None
        if self.rows:
            rows, labels, weights = zip(*self.rows, strict=True)
            table = encoder.reader.table([encoder.plain_row(x) for x in rows])
            experience = experienced(self.before, Batch.read(table, list(labels), list(weights), 1), 1)
            calibration = calibration._replace(experience=experience._replace(n_unused=experience.n_unused + len(rows)))
        self.rows, self.before = [], model
        return replace(model, calibration=calibration.after_forgetting() if self.has_forgotten else calibration)


def taught(model: Model, batch: Batch, n_jobs: int | None) -> Model:
    """With the weights that follow from a batch which it has not learned, among that batch's classes too."""
    if -1 in model.classes.places(batch.labels.classes):
        model = learning.with_classes(model, model.classes.union(batch.labels.classes))
    return replace(model, calibration=Calibration.of(experienced(model, batch, n_jobs)))
