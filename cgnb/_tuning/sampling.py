"""This module keeps a model's sample in step with the rows that it learns and forgets, in batches or one by one."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Settings, check_weights
from .._data.labels import Classes
from .._data.tables import Table
from .._encoding.cells import Cells
from .._encoding.encoder import stated_kinds
from .._model.draft import Draft
from .._model.fading import discount_faded_rows, fading_factor, fading_factors
from .._model.journal import Journal
from .._model.missing_votes import update_missing_votes
from .._model.model import Model
from .._model.sample import Sample
from .._runtime.dispatch import compiled
from .._runtime.warnings import quiet
from .._statistics.base import reposition
from .copies import hash_rows
from .drifting import next_tuning
from .schedule import rows_until_due

# Tuning falls due when one call forgets this share of the rows. The weights saw them, and they may be wrong.
FORGOTTEN_SHARE = 0.01


class Sampler:
    """A sampler draws a sample from the batches of one training call."""

    def __init__(self, settings: Settings, known: Model | None) -> None:
        """Start with no rows. `known` is the model that the rows will join, if there is one."""
        self.settings, self.known = settings, known
        self.first_row = 0 if known is None or known.sample is None else known.sample.n_drawn_from
        self.drawn: tuple[Classes, Sample] | None = None

    def note(self, batch: Batch) -> None:
        """Add a batch's rows, without the cells of the columns that `kinds` says to ignore."""
        kinds = stated_kinds(self.settings["kinds"], batch.schema if self.known is None else self.known.encoder.schema)
        classes = batch.labels.classes
        n_rows, half_life = batch.table.n_rows, self.settings["half_life"]
        faded = fading_factors(n_rows, half_life) if half_life else np.ones(n_rows)
        sample = Sample.draw(batch, self.first_row, {j for j, kind in enumerate(kinds) if kind == "ignore"}, faded)
        self.first_row += batch.table.n_rows
        if self.drawn is not None:
            earlier_classes, earlier = self.drawn
            if half_life:
                earlier = earlier.scale(fading_factor(n_rows, half_life))
            classes = earlier_classes.union(classes) if -1 in earlier_classes.places(classes) else earlier_classes
            earlier = earlier.move_classes(classes.places(earlier_classes), len(classes))
            sample = earlier.merge(sample, classes.places(batch.labels.classes))
        self.drawn = classes, sample

    def note_each(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield the batches. Each is noted only after training has used it, so that training names any fault."""
        for batch in batches:
            yield batch
            self.note(batch)

    def attach_to(self, model: Model) -> Model:
        """Return the model, which has the classes of the noted rows, with those rows in its sample."""
        assert self.drawn is not None
        classes, sample = self.drawn
        return replace(model, sample=model.begun_sample.merge(sample, model.classes.places(classes)))


class Forgotten:
    """This holds the hashes of rows that are being forgotten, by which they are found in the sample."""

    def __init__(self, known: Model, n_jobs: int | None) -> None:
        self.encoder = known.encoder
        self.classes, self.n_jobs = known.classes, n_jobs
        self.parts: list[tuple[Array, Array, Array]] = []  # Each has some rows' hashes, classes and weights.

    def note(self, batch: Batch) -> None:
        """Remember the rows of a batch, whose classes the model has."""
        codes = np.array(self.classes.places(batch.labels.classes))[batch.labels.codes.array()]
        weights = np.ones(len(codes)) if batch.weights.values is None else batch.weights.values
        rows = np.flatnonzero(weights)
        self.parts.append((self.hash(batch.table, codes)[rows], codes[rows], weights[rows]))

    def note_each(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield the batches. Each is noted only after training has used it, so that training names any fault."""
        for batch in batches:
            yield batch
            self.note(batch)

    def hash(self, table: Table, codes: Array) -> Array:
        """Return a hash of each row's cells, as the model reads them, and of its class."""
        with quiet():  # Training has given the warnings.
            numbers = Cells(table, self.encoder.encodings, self.n_jobs).for_scoring(False)
            return hash_rows(numbers, self.n_jobs) + codes.astype(np.uint64)

    def take_from(self, model: Model) -> Model:
        """Return the model, which has not yet forgotten these rows, with a sample that lacks them."""
        sample = model.sample
        if sample is None or not len(sample.rows.codes):
            return model
        hashes, codes, weights = map(np.concatenate, zip(*self.parts, strict=True))
        known_codes = np.array(self.classes.places(model.classes))[sample.rows.codes]
        rows = sample.rows.remove(self.hash(sample.rows.table, known_codes), hashes, weights)
        counts = np.bincount(codes, minlength=len(self.classes))
        n_changed = sample.n_changed + reposition(counts, model.classes.places(self.classes), len(model.classes))
        is_many = len(codes) > max(FORGOTTEN_SHARE * sample.n_tuned.sum(), 1)
        tuned_for = None if is_many else sample.tuned_for
        sample = replace(sample, parts=(rows,), n_changed=n_changed, tuned_for=tuned_for, n_latest=len(codes))
        return replace(model, sample=sample)


def _as_learned(batch: Batch, half_life: float | None) -> Batch:
    """Return a journal's rows with the weights that they had when they came, and not those that they have now."""
    if half_life is None or batch.weights.values is None:
        return batch
    weights = batch.weights.values / fading_factors(batch.table.n_rows, half_life)
    return batch._replace(weights=check_weights(weights, len(weights), 1))


class SamplingDraft(Draft):
    """A draft whose sample follows its rows when it is finished.

    It declines the row with which tuning falls due. That row then takes the general route, which tunes.
    """

    def __init__(self, before: Model, model: Model, learner: compiled.Learner) -> None:
        super().__init__(before, model, learner)
        assert before.calibration is not None
        self.sample = model.begun_sample
        self.keep_journal()
        self.learn = self.learn_until_due
        learner.room = 0

    def learn_until_due(self, estimator: object, x: object, y: object, weight: object, sign: int) -> bool:
        """Learn the row, or forget it for a sign of -1. Return False, with nothing changed, to decline it.

        A learner that has run out of room first gets as much as cannot make tuning due.
        """
        learner = self.learner
        if not learner.room and isinstance(y, Hashable) and (k := self.classes.index.get(y)) is not None:
            learner.room = int(max(min(self.count_rows_before_due(k), self.journal_size - learner.n_recorded.sum()), 0))
        return learner.learn(estimator, x, y, weight, sign)

    def count_rows_before_due(self, k: int) -> float:
        """Return how many more rows, of which the first has class k, cannot make tuning due."""
        if half_life := self._model.settings["half_life"]:
            return next_tuning(self.sample.tuned_at, half_life) - self._model.age - self.learner.age - 1
        n_changed = self.sample.n_changed + self.learner.n_recorded
        n_changed[k] += 1
        return float(np.floor(rows_until_due(n_changed, self.sample.n_tuned, come_singly=True))) + 1

    def apply_journal(self, journal: Journal, model: Model) -> Model:
        """Return the model with the journal's rows in its sample too. A row may be learned and then forgotten."""
        model = super().apply_journal(journal, model)
        if journal.learned is not None:
            sampler = Sampler(model.settings, model)
            sampler.note(_as_learned(journal.learned, model.settings["half_life"]))
            model = sampler.attach_to(model)
        if journal.forgotten is not None:
            forgotten = Forgotten(model, 1)
            forgotten.note(journal.forgotten)
            model = update_missing_votes(forgotten.take_from(model))  # The old votes would tell of the forgotten rows.
        return discount_faded_rows(model)
