"""From a model and its rows to its weights: each fold's model votes on the rows that it has not seen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_weights
from .._data.labels import Labels
from .._data.levels import Levels
from .._data.tables import ArrayTable, Table
from .._encoding.cells import Cells
from .._families.base import Family
from .._families.correlations import Correlations
from .._model.calibration import Calibration
from .._model.layout import totals_of
from .._model.measuring import measure_parts
from .._model.model import Model
from .._runtime.dispatch import kernels
from .._runtime.reporting import quiet, warn
from .._runtime.threads import run
from .._statistics.bundle import Bundle
from .._statistics.histograms import BINS, grain_of, row_weight
from .folds import Split, training_statistics
from .optimiser import Votes, learn_weights
from .sampling import Draw, Sample, Sampled, balanced, in_proportion

# Held-out rows. More would move a weight by about a hundredth.
MOST_ROWS, MOST_VOTES, LEAST_ROWS = 15_000, 2**24, 200
MOST_REPEATS = 4  # of each row, on average, from a splitter that holds rows out many times
BLOCK_VOTES = 2**16  # so that a block and its copy stay in an L2 cache
FOLD_BINS = 2**26  # folds x classes x features x bins, at most, in one pass
LARGEST_LEAD = 50  # of one vote. A class is ruled out by then, and more would let one row decide a column's weight
MOST_EVIDENCE = 1e9  # rows' worth of weight: beyond this the penalties are lost in rounding


def sample_of(model: Model) -> Draw | None:
    """The rows that the model has sampled, if it has still to learn its weights."""
    return next((Draw.of_all(each.draws) for _, _, each in model.parts if isinstance(each, Sample)), None)


def as_batch(sample: Draw, model: Model) -> Batch:
    """In the rows' order, with levels as their codes."""
    slots = list(range(len(model.classes)))
    labels = Labels(model.classes, kernels.Codes(sample.codes, slots, slots))
    weights = in_proportion(sample.weights, sample.codes, model.weight)
    return Batch(ArrayTable(sample.numbers), labels, check_weights(weights, len(weights), 1))


def tuned(
    model: Model, batch: Batch, splits: Iterable[Split], random: Callable[[int], Array], n_jobs: int | None
) -> Model:
    """The model with its weights. `batch` is its rows or, if it has a sample, that.

    `random` gives that many uniform numbers, which choose among the rows.
    """
    with quiet():  # training has given the warnings
        teacher = _Teacher(model, batch, n_jobs)
        blocks = list(teacher.held_out_votes(splits, random))
    model = replace(model, parts=teacher.model.parts)
    if len({k for votes in blocks for k in np.unique(votes.truth).tolist()}) < 2:
        warn("Fewer than two classes have rows both to train on and to hold out, so every weight stays at 1.")
        return replace(model, calibration=Calibration(np.ones(model.n_votes), np.zeros(len(model.classes))))
    return replace(model, calibration=Calibration(*learn_weights(blocks)))


class _Teacher:
    """The rows that the weights are learned from."""

    def __init__(self, model: Model, batch: Batch, n_jobs: int | None) -> None:
        self.batch, self.n_jobs, encodings = batch, n_jobs, model.encoder.encodings
        parts = tuple(part for part in model.parts if part.family is not Sampled)
        if len(parts) < len(model.parts):  # the batch is the sample, which holds each level as its code
            encodings = tuple(e if e.is_numeric else e._replace(levels=Levels(range(len(e.levels)))) for e in encodings)
        self.cells = Cells(batch.table, encodings, n_jobs)
        self.model = replace(model, settings={**model.settings, "priors": None}, parts=parts)
        self.log_priors = self.model.log_priors  # raises if no row has weight
        numeric = np.flatnonzero([encoding.is_numeric and not encoding.levels for encoding in encodings])
        if model.settings["correlations"] and len(numeric):
            self.add_overlay(Correlations, numeric)

    def numbers(self, columns: list[int] | None = None) -> Table:
        """A row without weight may hold a level that is not known."""
        return self.cells.for_scoring(False, columns)

    def add_overlay(self, family: type[Family], columns: Array) -> None:
        """A sample's statistics stand for those of all the rows."""
        [part] = measure_parts({family: columns}, self.numbers, self.batch, self.model.settings, self.n_jobs, None)
        statistics = part.statistics.scaled(self.model.weight.sum() / part.statistics.weight.sum())
        self.model = replace(self.model, parts=(*self.model.parts, part._replace(statistics=statistics)))

    def measure(self, batch: Batch) -> Bundle:
        """Of the same table, with other labels or weights."""
        layout = {family: columns for family, columns, _ in self.model.parts}
        parts = measure_parts(layout, self.numbers, batch, self.model.settings, self.n_jobs, self.model)
        return Bundle({family.name: statistics for family, _, statistics in parts})

    def model_of(self, fold: Bundle) -> Model:
        parts = tuple(part._replace(statistics=fold.members[part.family.name]) for part in self.model.parts)
        return replace(self.model, weight=fold.weight, parts=parts)

    def chosen_rows(self, random: Callable[[int], Array]) -> tuple[Array, Array]:
        """Those that may be held out, and how many rows each counts for."""
        table, labels, weights = self.batch
        codes, each = labels.codes.array(), np.ones(table.n_rows) if weights.values is None else weights.values
        most = min(MOST_ROWS, max(MOST_VOTES // (table.n_cols * len(labels.classes)), LEAST_ROWS))
        rows = np.flatnonzero(each)
        rows = rows[balanced(random(len(rows)), codes[rows], most)]
        evidence = in_proportion(each[rows], codes[rows], self.model.weight)
        return rows, evidence / max(row_weight(grain_of(weights)), evidence.sum() / MOST_EVIDENCE)

    def held_out_votes(self, splits: Iterable[Split], random: Callable[[int], Array]) -> Iterator[Votes]:
        if not self.model.parts:  # nothing was observed
            return
        rows, evidence = self.chosen_rows(random)
        truth, numbers = self.batch.labels.codes.array()[rows], self.numbers().take(rows).dense(0, len(rows))
        at_once = max(FOLD_BINS // (len(self.model.weight) * self.batch.table.n_cols * BINS), 1)
        left = MOST_REPEATS * len(rows)
        for held_out, statistics in training_statistics(self.batch, splits, self.measure, at_once):
            # A row whose class is not among the training rows says nothing about the weights.
            places = np.flatnonzero(np.isin(rows, held_out, kind="table") & (statistics.weight[truth] > 0))
            if len(places):
                fold = self.model_of(statistics)
                yield from self.votes_of(fold, as_read_by(fold, numbers[places]), truth[places], evidence[places])
            if (left := left - len(places)) <= 0:
                return

    def votes_of(self, fold: Model, numbers: Array, truth: Array, evidence: Array) -> Iterator[Votes]:
        """In blocks. One with a row so far out that its votes overflow is left out."""
        log_priors = np.where(fold.weight > 0, self.log_priors, -np.inf)
        step = max(BLOCK_VOTES // (fold.n_votes * len(log_priors)), 16)
        for start in range(0, len(truth), step):
            block = slice(start, start + step)
            cells = numbers[block]
            votes = np.empty((len(cells), fold.n_votes, len(log_priors)))
            if run(kernels.Voting(fold.voter, kernels.Dense(cells), votes, np.empty(cells.shape), 0), 1):
                turned = votes.transpose(1, 2, 0).copy()
                turned -= turned.max(axis=1, keepdims=True)
                yield Votes(np.maximum(turned, -LARGEST_LEAD, out=turned), log_priors, truth[block], evidence[block])


def as_read_by(fold: Model, numbers: Array) -> Array:
    """A level that only the held-out rows have is unseen."""
    for j, seen in totals_of(fold).items():
        if fold.encoder.encodings[j].kind == "categorical" and not seen.all():
            numbers[np.isin(numbers[:, j], np.flatnonzero(seen == 0)), j] = np.nan
    return numbers
