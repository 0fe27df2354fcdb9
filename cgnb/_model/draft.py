"""Drafts, which let a model learn one row at a time without being copied for each row."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._encoding.encoder import Encoder
from .._runtime.dispatch import compiled
from .._terms.base import Live
from .fading import drop_faded, rows_for_draft
from .learning import check_can_learn, known_peaks, scale
from .model import Model, lazy
from .scorers import Scorers
from .vocabulary import add_spare_columns, remove_spare_columns

if TYPE_CHECKING:  # Only the models of raw tables keep one, so the others need not import it.
    from .journal import Journal


class Draft:
    """A private copy of a model, which a compiled learner changes in place while it answers one-row calls.

    Any other use finishes the draft: the learner stops, and the copy becomes an ordinary model.

    With a half-life, the learner gives later rows growing weights, and finishing scales the whole model back once.
    """

    def __init__(self, before: Model, model: Model, learner: compiled.Learner) -> None:
        """Wrap a learner that changes `model`, which began as a copy of `before`."""
        self._model, self.learner = model, learner
        self.learn: Callable[[object, object, object, object, int], bool] = learner.learn
        self.classes, self.closed = model.classes, model.closed
        # If a column holds the rows' weights, there is no default, and the learner declines a row without one.
        self.usual = None if model.encoder.schema.weighted_by else 1.0  # This is the default row weight.
        # Storing a value under a lazy attribute's name lets it be read without finishing the draft.
        if not model.encoder.schema.has_vocabulary:
            vars(self)["encoder"] = before.encoder
        vars(self)["row_scorer"] = learner
        self._before, self.journal_size = before, math.inf
        if before.cell_counts or any(part.family.lags for part in before.parts):
            self.keep_journal()

    def keep_journal(self) -> None:
        """Make the learner record its rows, and decline any beyond those that a journal of this model may hold."""
        from .journal import journal_size

        self.journal_size = size = journal_size(self._before)
        self.learner.keep_journal(size)

    @classmethod
    def of(cls, model: Model, parameters: dict[str, object]) -> Draft | None:
        """Return a draft of the model, or None if it cannot learn in place.

        The learner declines every row once the estimator's parameters differ from `parameters`.
        """
        if not all(family.can_be_live for family in model.families):
            return None
        if half_life := model.settings.get("half_life"):
            if not rows_for_draft(model):
                return None
            model = drop_faded(model, range(model.age, model.age + 1), model.age)
        if model.priors.await_classes:
            return None
        before, schema = model, model.encoder.schema
        if schema.has_vocabulary:
            model = add_spare_columns(model)
        if model.encoder.encodings:
            from .spare_categories import add_spare_categories

            model = add_spare_categories(model)
        zeros = np.zeros(len(model.classes))
        arrays = np.array([model.weight, known_peaks(model), zeros])
        weight, peaks, biases = arrays  # These are views, so the copy sees what the learner writes.
        check_can_learn(model)
        parts = tuple(
            part if part.family.lags else part._replace(statistics=part.statistics.copy_for_draft(weight))
            for part in model.parts
        )
        copy = replace(model, weight=weight, parts=parts, peaks=peaks, given=None)
        fixed = copy.priors.fixed_logs
        biases += zeros if fixed is None else fixed
        biases += zeros if copy.calibration is None else copy.calibration.biases
        terms = copy.apply_weights([term for family in copy.families for term in family.live_terms()])
        terms.sort(key=lambda term: not isinstance(term, Live))  # The learner expects the live terms first.
        scorers = Scorers(terms, zeros, weight, copy.encoder, copy.classes, ranges=copy.ranges)
        scorer = scorers.get(sparse=copy.encoder.reader.absent_zeros)
        learner = compiled.Learner(scorer, arrays, copy.typical_weight, fixed is None, parameters)
        learner.peak_norm = copy.peak_norm
        if half_life:
            learner.fade(half_life, rows_for_draft(model))
        if schema.has_vocabulary:
            learner.learn_words(schema.columns or ())
        return cls(before, copy, learner)

    def learn_plain_row(self, estimator: object, row: object, y: object, weight: object, sign: int) -> bool:
        """Do what `learn` does, for a row that may have new categories too. The caller must hold the writers' lock."""
        if self.learn(estimator, row, y, weight, sign):
            return True
        encodings = self._model.encoder.encodings
        if sign < 0 or type(row) is not list or len(row) != len(encodings) or self.is_full:
            return False
        from .spare_categories import add_new_categories

        with compiled.Turn(self):  # No reader may finish the draft meanwhile.
            if self.learner.closed or not add_new_categories(self._model, row):
                return False
            if self.learn(estimator, row, y, weight, sign):
                return True
            self.learner.close()  # The categories have no row, so no other row may be read by them.
        return False

    @property
    def is_full(self) -> bool:
        """Return whether it has as many rows as its journal or its half-life allows."""
        if self.learner.age and self.learner.age >= rows_for_draft(self._before):
            return True
        return self.journal_size < math.inf and self.learner.n_recorded.sum() >= self.journal_size

    def needs_successor(self) -> bool:
        """Return whether a row that it has declined should be offered to a new draft, and not be merged.

        That is so if it has been closed, or if it is full and no column's kind is due to be decided again.
        """
        if self.learner.closed:
            return True
        if not self.is_full:
            return False
        if not self.finished.unrevised:
            return True
        from .converting import REVISED_SHARE

        return max(self.finished.unrevised.values()) < REVISED_SHARE

    @lazy
    def finished(self) -> Model:
        """Return the finished model. The first read of this attribute stops the learner."""
        with compiled.Turn(self):  # Finishing writes to the statistics, so only one thread may do it.
            if not self.is_finished:
                vars(self)["finished"] = self.finish()
        return vars(self)["finished"]

    def finish(self) -> Model:
        """Stop the learner, and return an ordinary model of all that it has learned."""
        self.learner.close()
        vars(self).pop("row_scorer", None)
        # `replace` drops the cached attributes, which were computed before the statistics changed.
        model = replace(self._model, age=self._model.age + self.learner.age, peak_norm=self.learner.peak_norm)
        if model.encoder.encodings:
            from .spare_categories import remove_spare_categories

            model = remove_spare_categories(model)
        if self.learner.age:
            model = scale(model, 1 / self.learner.unit)
        model = replace(model, typical_weight=self.learner.typical_weight)
        if model.encoder.encodings:
            from .journal import Journal

            model = self.apply_journal(Journal.read(self.learner, model), model)
        return remove_spare_columns(model, self.learner.words()) if model.encoder.schema.has_vocabulary else model

    def apply_journal(self, journal: Journal, model: Model) -> Model:
        """Return the model with the journal's rows in whatever the live terms have not updated."""
        return journal.apply(model, self._before)

    @lazy
    def encoder(self) -> Encoder:
        """Return the encoder. This runs, and finishes the draft, only if the model's vocabulary may have grown."""
        return self.finished.encoder

    @property
    def is_finished(self) -> bool:
        return "finished" in vars(self)

    @lazy
    def row_scorer(self) -> compiled.Scorer | compiled.Learner:
        """Return the finished model's scorer. Until the draft is finished, this attribute holds the learner."""
        return self.finished.row_scorer
