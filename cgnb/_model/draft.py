"""Drafts, which let a model learn one row at a time without being copied for each row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._encoding.encoder import Encoder
from .._runtime.dispatch import compiled
from .._terms.base import Live
from .fading import rows_for_draft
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
            vars(self)["encoder"] = model.encoder
        vars(self)["row_scorer"] = learner
        self._before = before
        if before.cell_counts or any(part.family.lags for part in before.parts):
            self.keep_journal()

    def keep_journal(self) -> None:
        """Make the learner record its rows, and decline any beyond those that a journal of this model may hold."""
        from .journal import journal_size

        self.journal_size = journal_size(self._before)
        self.learner.keep_journal(self.journal_size)

    @classmethod
    def of(cls, model: Model, parameters: dict[str, object]) -> Draft | None:
        """Return a draft of the model, or None if it cannot learn in place.

        The learner declines every row once the estimator's parameters differ from `parameters`.
        """
        if not all(family.can_be_live for family in model.families):
            return None
        schema, half_life = model.encoder.schema, model.settings.get("half_life")
        if half_life and rows_for_draft(model) < 1:
            return None
        model = add_spare_columns(model) if schema.has_vocabulary else model
        if model.priors.await_classes:
            return None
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
        return cls(model, copy, learner)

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
