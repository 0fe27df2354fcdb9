"""What any model makes of a few columns, with all the others unknown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._terms.base import Context, Outline, Term
from .._terms.lookup import CategoryLookup
from .._terms.transforms import IS_MISSING
from .model import Model
from .scoring import JOINT, LOG_PROBA


def _narrowed(terms: list[Term], columns: list[int]) -> list[Term]:
    return [narrow for term in terms if (narrow := term.marginal(columns)) is not None]


def _scores(model: Model, terms: list[Term], starts: Array, points: Array, output: int) -> Array:
    rows = np.column_stack([points, np.full(len(points), np.nan)])
    context = Context(model.class_weights, rows.shape[1], skips_missing=True, joint=output == JOINT)
    scorer = compiled.Scorer([term.compile(context) for term in terms], starts, context)
    out = scorer.allocate(len(rows), output)
    job = compiled.Prediction(scorer, compiled.Dense(rows), output, out, 0)
    if not run(job, 1):
        raise ValueError(f"The model cannot score the values {points[job.failed_row].tolist()}.")
    return out


def marginal_scores(model: Model, points: Array, columns: list[int]) -> Array:
    """Points x classes log probabilities, for numbers in those columns."""
    terms = model.posterior_terms if model.recipe.family.naive else model.terms
    if model.ranges is not None:
        lows, highs = model.ranges[columns].T
        points = np.where((lows <= points) & (points < highs), points, np.nan)
    return _scores(model, _narrowed(terms, columns), model.base_values, points, LOG_PROBA)


def categories_of(model: Model, j: int) -> Sequence[object] | None:
    """The categories that a column's numbers stand for, if they do."""
    if model.encoder.encodings:
        return model.encoder.encodings[j].categories or None
    return range(len(term.tables[j])) if isinstance(term := model.terms[0], CategoryLookup) else None


def domain(model: Model, j: int) -> Callable[[Array], Array]:
    """Says which numbers a column can hold."""
    transforms = [term.transform for term in model.terms if j in term.columns]
    return transforms[0].allows if transforms else np.isfinite


def profile(model: Model, j: int) -> tuple[Outline, Array]:
    """One column's distribution in each class: the points worth drawing, and classes x points log-likelihoods."""
    if model.encoder.encodings and (kind := model.encoder.encodings[j].kind) in ("text", "ignore"):
        raise ValueError(f"The kind of {model.encoder.column_name(j)} is {kind!r}, so it has no density.")
    terms = [
        replace(term, weight=1.0)
        for term in _narrowed(model.terms, [j])
        if term.name is None and term.transform != IS_MISSING and not term.is_second_vote
    ]
    if not terms or not len((outline := terms[0].outline(model.class_weights)).points):
        raise ValueError(f"No value of {model.encoder.column_name(j)} was observed, so it has no density.")
    logs = _scores(model, terms, np.where(model.class_weights > 0, 0, -np.inf), outline.points, JOINT).T
    if outline.quantity == "probability" and len(outline.points) == 1:  # a constant
        logs = np.where(logs > -np.inf, 0, logs)
    return outline, logs
