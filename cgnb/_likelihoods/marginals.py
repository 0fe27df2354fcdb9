"""What any snapshot makes of a few columns, with all the others unknown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.checks import Array
from .._data.tables import column_name
from .._runtime.dispatch import kernels
from .._runtime.threads import run
from .._terms.base import Context, Outline, Term
from .scoring import JOINT, LOG_PROBA
from .snapshot import Snapshot


def _narrowed(terms: list[Term], columns: list[int]) -> list[Term]:
    return [narrow for term in terms if (narrow := term.marginal(columns)) is not None]


def _scores(snapshot: Snapshot, terms: list[Term], starts: Array, points: Array, output: int) -> Array:
    rows = np.column_stack([points, np.full(len(points), np.nan)])
    context = Context(snapshot.alive, rows.shape[1], gaps=True, joint=output == JOINT)
    scorer = kernels.Scorer([term.compile(context) for term in terms], starts, context)
    out = scorer.allocate(len(rows), output)
    job = kernels.Prediction(scorer, kernels.Dense(rows), output, out, 0)
    if not run(job, 1):
        raise ValueError(f"The model cannot score the values {points[job.failed_row].tolist()}.")
    return out


def marginal_scores(snapshot: Snapshot, points: Array, columns: list[int]) -> Array:
    """Points x classes log probabilities, for numbers in those columns."""
    terms = snapshot.posterior_terms if snapshot.naive else snapshot.terms
    return _scores(snapshot, _narrowed(terms, columns), snapshot.base_values, points, LOG_PROBA)


def domain(snapshot: Snapshot, j: int) -> Callable[[Array], Array]:
    """Says which numbers a column can hold."""
    transforms = [term.transform for term in snapshot.terms if j in term.columns]
    return transforms[0].allows if transforms else np.isfinite


def profile(snapshot: Snapshot, j: int) -> tuple[Outline, Array]:
    """One column's distribution in each class: the points worth drawing, and classes x points log-likelihoods."""
    terms = [replace(term, weight=1.0) for term in _narrowed(snapshot.terms, [j]) if term.link is None]
    if not terms or not len((outline := terms[0].outline(snapshot.alive)).points):
        raise ValueError(f"No value of {column_name(snapshot.schema.columns, j)} was observed, so it has no density.")
    logs = _scores(snapshot, terms, np.where(snapshot.alive > 0, 0, -np.inf), outline.points, JOINT).T
    if outline.quantity == "probability" and len(outline.points) == 1:  # a constant
        logs = np.where(logs > -np.inf, 0, logs)
    return outline, logs
