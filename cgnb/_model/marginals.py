"""Marginals: what a model says of a few columns when all the others are unknown. Plots and importances use them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._runtime.dispatch import compiled
from .._runtime.threads import run
from .._terms.base import Context, Outline, Term
from .._terms.transforms import IS_MISSING
from .model import Model
from .scoring import JOINT, LOG_PROBA


def _select_columns(terms: list[Term], columns: list[int]) -> list[Term]:
    """Return the terms for rows that hold only those columns, followed by one missing value."""
    return [narrow for term in terms if (narrow := term.marginal(columns)) is not None]


def _scores(model: Model, terms: list[Term], starts: Array, points: Array, output: int) -> Array:
    """Return that output of the narrowed terms plus `starts` at each point, shape (n_points, n_classes)."""
    rows = np.column_stack([points, np.full(len(points), np.nan)])
    context = Context(model.class_weights, rows.shape[1], skips_missing=True, joint=output == JOINT)
    scorer = compiled.Scorer([term.compile(context) for term in terms], starts, context)
    out = scorer.allocate(len(rows), output)
    job = compiled.Prediction(scorer, compiled.Dense(rows), output, out, 0)
    if not run(job, 1):
        raise ValueError(f"The model cannot score the values {points[job.failed_row].tolist()}.")
    return out


def marginal_scores(model: Model, points: Array, columns: list[int]) -> Array:
    """Return the log posterior, shape (n_points, n_classes), for `points` of shape (n_points, len(columns))."""
    terms = model.posterior_terms if model.recipe.family.naive else model.terms
    if model.ranges is not None:
        lows, highs = model.ranges[columns].T
        points = np.where((lows <= points) & (points < highs), points, np.nan)
    return _scores(model, _select_columns(terms, columns), model.base_values, points, LOG_PROBA)


def categories_of(model: Model, j: int) -> Sequence[object] | None:
    """Return the categories that column j's codes stand for, or None if it holds plain numbers."""
    if model.encoder.encodings:
        return model.encoder.encodings[j].categories or None
    n_categories = model.terms[0].n_categories(j)
    return None if n_categories is None else range(n_categories)


def domain(model: Model, j: int) -> Callable[[Array], Array]:
    """Return a function that tests which numbers column j can hold."""
    transforms = [term.transform for term in model.terms if j in term.columns]
    return transforms[0].allows if transforms else np.isfinite


def profile(model: Model, j: int) -> tuple[Outline, Array]:
    """Return the points at which to plot column j, and their log-likelihoods, shape (n_classes, n_points)."""
    if model.encoder.encodings and (kind := model.encoder.encodings[j].kind) in ("text", "ignore"):
        raise ValueError(f"The kind of {model.encoder.column_name(j)} is {kind!r}, so it has no density.")
    terms = [
        replace(term, weight=1.0)
        for term in _select_columns(model.terms, [j])
        if term.name is None and term.transform != IS_MISSING and not term.is_second_vote
    ]
    if not terms or not len((outline := terms[0].outline(model.class_weights)).points):
        raise ValueError(f"No value of {model.encoder.column_name(j)} was observed, so it has no density.")
    logs = _scores(model, terms, np.where(model.class_weights > 0, 0, -np.inf), outline.points, JOINT).T
    if outline.quantity == "probability" and len(outline.points) == 1:  # The column is constant.
        logs = np.where(logs > -np.inf, 0, logs)
    return outline, logs
