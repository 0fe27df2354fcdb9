"""The outputs of discriminant analysis other than predictions: `decision_function` and `transform`."""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._data.labels import Classes
from .._data.tables import Table
from .._families.linear_discriminant import LinearDiscriminant
from .._runtime.dispatch import compiled
from .._terms.linear import Linear
from .._terms.whitening import LOG_TWO_PI
from .model import Model
from .scorers import Scorers
from .scoring import JOINT, refuse_row, run_parts, run_scorer


def decision_scores(model: Model, table: Table, n_jobs: int | None) -> Array:
    """Return `decision_function`'s scores, shape (n_rows, n_classes), or (n_rows,) for two classes.

    The differences between classes are exactly those that prediction uses. Each row is shifted so that its best score
    is scikit-learn's. If that is so large that the winner's margin would be rounded away, the best score is 0 instead.
    """
    scorer = model.scorer
    if len(model.classes) == 2:
        scores = run_scorer(model, scorer, table, JOINT, n_jobs)
        return scores[:, 1] - scores[:, 0]
    shift, targets = model.cached(_shift), None
    if isinstance(model.family, LinearDiscriminant) and model.posterior_terms[0] is not model.family.linear_form:
        # Far classes are scored by their distances, which differ from the linear form by more than a constant.
        targets = run_scorer(model, model.cached(_linear_scorer), table, JOINT, n_jobs).max(axis=1)
    out = scorer.allocate(table.n_rows, JOINT)
    run_parts(
        model, table, lambda rows, start: compiled.ShiftedScores(scorer, rows, shift, targets, out, start), n_jobs
    )
    return out


def _shift(model: Model) -> float:
    """Return scikit-learn's scores less the scorer's sums, from which the scorer took its largest constant."""
    [term] = model.family.posterior_terms
    largest = (model.log_priors + term.constants).max()
    if isinstance(model.family, LinearDiscriminant):
        return largest
    return largest + model.encoder.schema.n_features * LOG_TWO_PI / 2


def _linear_scorer(model: Model) -> compiled.Scorer:
    """Return the scorer of a linear model's scores as scikit-learn defines them."""
    terms = [model.family.linear_form]
    return Scorers(terms, model.log_priors, model.class_weights, model.encoder, model.classes, joint=True).get()


def project(model: Model, table: Table, n_jobs: int | None) -> Array:
    """Return the rows' coordinates along a linear model's discriminants, shape (n_rows, n_components)."""
    projector, n_components = model.cached(_projector)
    out = run_scorer(model, projector, table, JOINT, n_jobs)
    if not compiled.all_finite(out, True):  # The scorer lets minus infinity pass.
        refuse_row(model, table, int(np.argmin(np.isfinite(out).all(axis=1))))
    return out[:, :n_components]


def _projector(model: Model) -> tuple[compiled.Scorer, int]:
    """Return a scorer that has the discriminants in place of classes, and their number.

    If there are none, it has one of zeros, so that the cells are still checked.
    """
    family = model.family
    directions = family.discriminants[0][:, : family.check_components()]
    slopes = directions.T if directions.size else np.zeros((1, len(directions)))
    term, n = Linear(columns=family.columns, slopes=slopes, origins=family.centre), len(slopes)
    scorers = Scorers([term], np.zeros(n), np.ones(n), model.encoder, Classes(np.arange(n)), joint=True)
    return scorers.get(), directions.shape[1]
