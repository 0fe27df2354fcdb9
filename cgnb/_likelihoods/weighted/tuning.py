"""From a model and its rows to its weights: each fold's model votes on the rows that it has not seen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..._data.batch import Batch
from ..._data.checks import Array, check_weights
from ..._data.labels import Labels
from ..._data.levels import Levels
from ..._data.tables import ArrayTable
from ..._runtime.dispatch import kernels
from ..._runtime.reporting import quiet, warn
from ..._runtime.threads import run
from ..._statistics.folds import Split, training_statistics
from ..._statistics.histograms import BINS, grain_of, row_weight
from ..mixed.columns import Encoding
from ..mixed.training import summarise
from .correlations import Correlations, observed_means
from .optimiser import Votes, learn_weights
from .sampling import Sample, balanced, in_proportion, recoded
from .snapshot import WeightedSnapshot
from .statistics import WeightedStatistics

# Held-out rows. More would move a weight by about a hundredth.
MOST_ROWS, MOST_VOTES, LEAST_ROWS = 15_000, 2**24, 200
MOST_REPEATS = 4  # of each row, on average, from a splitter that holds rows out many times
BLOCK_VOTES = 2**16  # so that a block and its copy stay in an L2 cache
FOLD_BINS = 2**26  # folds x classes x features x bins, at most, in one pass
LARGEST_LEAD = 50  # of one vote. A class is ruled out by then, and more would let one row decide a column's weight
MOST_EVIDENCE = 1e9  # rows' worth of weight: beyond this the penalties are lost in rounding


def sample_batch(model: WeightedSnapshot) -> Batch:
    """The rows that the model has sampled, in their order, with levels as their codes."""
    sample, slots = Sample.joined(model.samples), list(range(len(model.schema.classes)))
    labels = Labels(model.schema.classes, kernels.Codes(sample.codes, slots, slots))
    weights = in_proportion(sample.weights, sample.codes, model.statistics.weight)
    return Batch(ArrayTable(sample.numbers), labels, check_weights(weights, len(weights), 1))


def tuned(
    model: WeightedSnapshot, batch: Batch, splits: Iterable[Split], random: Callable[[int], Array], n_jobs: int | None
) -> WeightedSnapshot:
    """The model with its weights. `batch` is its rows or, if it still has samples, its `sample_batch`.

    `random` gives that many uniform numbers, which choose among the rows.
    """
    with quiet():  # training has given the warnings
        teacher = _Teacher(model, batch, n_jobs)
        blocks = list(teacher.held_out_votes(splits, random))
    model = replace(model, statistics=WeightedStatistics.of(model.statistics, teacher.correlations), samples=())
    if len({k for votes in blocks for k in np.unique(votes.truth).tolist()}) < 2:
        warn("Fewer than two classes have rows both to train on and to hold out, so every weight stays at 1.")
        return model
    weights, biases = learn_weights(blocks)
    return replace(model, vote_weights=weights, class_biases=biases)


class _Teacher:
    """The rows that the weights are learned from."""

    def __init__(self, model: WeightedSnapshot, batch: Batch, n_jobs: int | None) -> None:
        self.batch, self.n_jobs, self.kinds = batch, n_jobs, [encoding.kind for encoding in model.encodings]
        self.model = replace(model, settings={**model.settings, "priors": None}, samples=())
        self.log_priors = self.model.log_priors  # raises if no row has weight
        self.encodings, self.numbers = model.encodings, batch.table
        if model.samples:
            self.encodings = [_with_codes_for_levels(encoding) for encoding in model.encodings]
        else:
            self.numbers = model.training_numbers(batch.table, n_jobs)
        self.correlations = self.measure_correlations() if model.settings["correlations"] else None

    def measure_correlations(self) -> Correlations | None:
        """A sample's stand for those of all the rows."""
        columns = np.flatnonzero([encoding.keeps not in (None, "counts") for encoding in self.encodings])
        if not len(columns):
            return None
        numbers = self.batch._replace(table=self.numbers)
        found = Correlations.from_batch(numbers, columns, observed_means(numbers, columns, self.n_jobs), self.n_jobs)
        return found._replace(scatter=found.scatter.scaled(self.model.alive.sum() / found.scatter.weight.sum()))

    def summarise(self, batch: Batch) -> WeightedStatistics:
        """Of the same table, with other labels or weights."""
        mixed, whole = summarise(batch, self.kinds, self.encodings, self.n_jobs), self.correlations
        numbers = batch._replace(table=self.numbers)
        own = whole and Correlations.from_batch(numbers, whole.columns, whole.origins, self.n_jobs)
        return WeightedStatistics.of(mixed, own)

    def chosen_rows(self, random: Callable[[int], Array]) -> tuple[Array, Array]:
        """Those that may be held out, and how many rows each counts for."""
        table, labels, weights = self.batch
        codes, each = labels.codes.array(), np.ones(table.n_rows) if weights.values is None else weights.values
        most = min(MOST_ROWS, max(MOST_VOTES // (table.n_cols * len(labels.classes)), LEAST_ROWS))
        rows = np.flatnonzero(each)
        rows = rows[balanced(random(len(rows)), codes[rows], most)]
        evidence = in_proportion(each[rows], codes[rows], self.model.alive)
        return rows, evidence / max(row_weight(grain_of(weights)), evidence.sum() / MOST_EVIDENCE)

    def held_out_votes(self, splits: Iterable[Split], random: Callable[[int], Array]) -> Iterator[Votes]:
        rows, evidence = self.chosen_rows(random)
        truth, numbers = self.batch.labels.codes.array()[rows], self.numbers.take(rows).dense(0, len(rows))
        at_once = max(FOLD_BINS // (len(self.model.alive) * self.numbers.n_cols * BINS), 1)
        left = MOST_REPEATS * len(rows)
        for held_out, statistics in training_statistics(self.batch, splits, self.summarise, at_once):
            # A row whose class is not among the training rows says nothing about the weights.
            places = np.flatnonzero(np.isin(rows, held_out, kind="table") & (statistics.weight[truth] > 0))
            if len(places):
                fold, cells = replace(self.model, statistics=statistics), self.as_read_by(statistics, numbers[places])
                yield from self.votes_of(fold, cells, truth[places], evidence[places])
            if (left := left - len(places)) <= 0:
                return

    def as_read_by(self, fold: WeightedStatistics, numbers: Array) -> Array:
        """A level that only the held-out rows have is unseen."""
        numbers, categories = recoded(numbers, self.encodings, fold.encodings), fold.categories
        for j, seen in enumerate(categories.split(categories.values.sum(axis=0))):
            if fold.encodings[j].kind == "categorical" and not seen.all():
                numbers[np.isin(numbers[:, j], np.flatnonzero(seen == 0)), j] = np.nan
        return numbers

    def votes_of(self, fold: WeightedSnapshot, numbers: Array, truth: Array, evidence: Array) -> Iterator[Votes]:
        """In blocks. One with a row so far out that its votes overflow is left out."""
        log_priors = np.where(fold.alive > 0, self.log_priors, -np.inf)
        step = max(BLOCK_VOTES // (fold.n_votes * len(log_priors)), 16)
        for start in range(0, len(truth), step):
            block = slice(start, start + step)
            cells = numbers[block]
            votes = np.empty((len(cells), fold.n_votes, len(log_priors)))
            if run(kernels.Voting(fold.voter, kernels.Dense(cells), votes, np.empty(cells.shape), 0), 1):
                turned = votes.transpose(1, 2, 0).copy()
                turned -= turned.max(axis=1, keepdims=True)
                yield Votes(np.maximum(turned, -LARGEST_LEAD, out=turned), log_priors, truth[block], evidence[block])


def _with_codes_for_levels(encoding: Encoding) -> Encoding:
    if encoding.kind != "categorical":
        return encoding
    return encoding._replace(levels=Levels(range(len(encoding.levels))))
