"""A first training call's weights: each fold's model votes on the rows that it has not seen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, check_weights
from .._data.labels import Labels
from .._encoding.cells import Cells
from .._encoding.coded import CodedTable
from .._families.base import Family
from .._families.correlations import Correlations
from .._families.mixtures import Mixtures
from .._model.calibration import Calibration, Experience
from .._model.gaps import with_gap_votes
from .._model.measuring import guides_of, measure_parts
from .._model.model import Model, Part
from .._runtime.dispatch import kernels
from .._runtime.reporting import quiet
from .._statistics.bundle import Bundle
from .._statistics.histograms import BINS
from .centres import empty_mixture
from .folds import Split, training_statistics
from .optimiser import minimised, with_gains
from .sampling import Draw, Sample, Sampled, in_proportion
from .votes import Votes, chosen_rows, votes_of

MOST_REPEATS = 4  # of each row, on average, from a splitter that holds rows out many times
FOLD_BINS = 2**26  # folds x classes x features x bins, at most, in one pass
FEW_CORRELATED, MOST_CORRELATED, MOST_COVARIANCES = 256, 1024, 2**23  # columns cost their cube, in each class


def sample_of(model: Model) -> Draw | None:
    """The rows that the model has sampled, if it has still to learn its weights."""
    return next((Draw.of_all(each.draws) for _, _, each in model.parts if isinstance(each, Sample)), None)


def as_batch(sample: Draw, model: Model) -> Batch:
    """In the rows' order, with levels as their codes."""
    slots = list(range(len(model.classes)))
    labels = Labels(model.classes, kernels.Codes(sample.codes, slots, slots))
    weights = in_proportion(sample.weights, sample.codes, model.weight)
    return Batch(sample.rows, labels, check_weights(weights, len(weights), 1))


def tuned(
    model: Model,
    batch: Batch,
    split: Callable[[Batch], Iterable[Split]],
    random: Callable[[int], Array],
    n_jobs: int | None,
) -> Model:
    """The model with its weights. `batch` is its rows or, if it has a sample, that.

    `random` gives that many uniform numbers, which choose among the rows.
    """
    with quiet():  # training has given the warnings
        teacher = _Teacher(model, batch, random, n_jobs)
        blocks = list(teacher.held_out_votes(split(batch._replace(table=teacher.numbers())), random))
    model = replace(model, parts=teacher.model.parts)
    experience = Experience.blank(model.n_votes, len(model.classes))
    if len({k for votes in blocks for k in np.unique(votes.truth).tolist()}) > 1:
        experience = minimised(with_gains(experience, blocks), blocks)
    return with_gap_votes(replace(model, calibration=Calibration.of(experience)))


class _Teacher:
    """The rows that the weights are learned from."""

    def __init__(self, model: Model, batch: Batch, random: Callable[[int], Array], n_jobs: int | None) -> None:
        self.batch, self.n_jobs, encodings = batch, n_jobs, model.encoder.encodings
        parts = tuple(part for part in model.parts if part.family is not Sampled)
        if len(parts) < len(model.parts):  # the batch is the sample, which holds each level as its code
            encodings = tuple(encoding.of_codes() for encoding in encodings)
        self.cells = Cells(batch.table, encodings, n_jobs)
        self.model = replace(model, settings={**model.settings, "priors": None}, parts=parts)
        self.log_priors = self.model.log_priors  # raises if no row has weight
        numeric = np.flatnonzero([encoding.reads == "numbers" for encoding in model.encoder.encodings])
        mixture = self.find_mixture(numeric, random) if model.settings["mixtures"] else None
        if not model.settings["correlations"] and len(numeric) > self.most_correlated():
            numeric = np.intersect1d(numeric, mixture.columns if mixture else numeric[:0])
        if len(numeric) and (model.settings["correlations"] or model.settings["mixtures"]):
            self.add_overlay(Correlations, numeric)
        if mixture:
            self.add_overlay(Mixtures, mixture.columns, mixture)

    def numbers(self, columns: list[int] | None = None) -> CodedTable:
        """A row without weight may hold a level that is not known."""
        return self.cells.for_scoring(False, columns)

    def find_mixture(self, numeric: Array, random: Callable[[int], Array]) -> Part | None:
        """Its coordinates and centres, which the folds share."""
        has_levels = np.array([len(encoding.levels) > 0 for encoding in self.model.encoder.encodings])
        columns = np.union1d(numeric, np.flatnonzero(has_levels))
        if not len(columns):
            return None
        batch = self.batch._replace(table=self.numbers(columns.tolist()))
        return empty_mixture(batch, columns, has_levels[columns].tolist(), random, self.n_jobs)

    def most_correlated(self) -> float:
        """Columns that the correlations can take unasked. Beyond that they take only the mixture's."""
        supported = np.clip(self.batch.table.n_rows / 2, FEW_CORRELATED, MOST_CORRELATED)
        return float(min(supported, np.sqrt(MOST_COVARIANCES / len(self.model.classes))))

    def add_overlay(self, family: type[Family], columns: Array, *guides: Part) -> None:
        """A sample's statistics stand for those of all the rows."""
        [part] = measure_parts({family: columns}, self.numbers, self.batch, self.model.settings, self.n_jobs, guides)
        statistics = part.statistics.scaled(self.model.weight.sum() / part.statistics.weight.sum())
        self.model = replace(self.model, parts=(*self.model.parts, part._replace(statistics=statistics)))

    def measure(self, batch: Batch) -> Bundle:
        """Of the same table, with other weights, or with the classes repeated for each fold."""
        members, places = {}, [k % len(self.model.classes) for k in range(len(batch.labels.classes))]
        for family, columns, known in guides_of(self.model.parts, places):
            own = batch._replace(table=self.numbers(columns.tolist()))
            members[family.name] = family.measure_again(own, self.model.settings, self.n_jobs, known)
        return Bundle(members)

    def model_of(self, fold: Bundle) -> Model:
        parts = tuple(part._replace(statistics=fold.members[part.family.name]) for part in self.model.parts)
        return replace(self.model, weight=fold.weight, parts=parts)

    def held_out_votes(self, splits: Iterable[Split], random: Callable[[int], Array]) -> Iterator[Votes]:
        if not self.model.parts:  # nothing was observed
            return
        row_size = self.model.n_votes * len(self.model.classes)
        rows, evidence = chosen_rows(self.batch, self.model.weight, row_size, random)
        truth, numbers = self.batch.labels.codes.array()[rows], self.numbers().take(rows)
        at_once = max(FOLD_BINS // (len(self.model.weight) * self.batch.table.n_cols * BINS), 1)
        left = MOST_REPEATS * len(rows)
        for held_out, statistics in training_statistics(self.batch, splits, self.measure, at_once):
            # A row whose class is not among the training rows says nothing about the weights.
            places = np.flatnonzero(np.isin(rows, held_out, kind="table") & (statistics.weight[truth] > 0))
            if len(places):
                fold = self.model_of(statistics)
                yield from votes_of(
                    fold, numbers.take(places), self.log_priors, truth[places], evidence[places], self.n_jobs
                )
            if (left := left - len(places)) <= 0:
                return
