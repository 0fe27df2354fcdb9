"""One pass over the rows, and then the judgements."""

from __future__ import annotations

import math

import numpy as np

from .._data.aliases import ColumnLike, TableLike
from .._data.checks import shown
from .._estimators.base import Estimator
from . import findings
from .census import Census
from .columns import Column, Seen, describe, drift, seriousness
from .findings import LEAST_ROWS, Finding
from .leaks import leak_in_sample, leak_in_training
from .result import Report
from .scores import Scoreboard, Scores
from .source import Source
from .training import ClassMoments, Learned


def report(model: Estimator, X: TableLike, y: ColumnLike | None = None) -> Report:
    """Say whether a model can be trusted on these rows: how good it is, what has drifted, and what leaks the label.

    It reads the rows once, in memory that does not grow with them, and needs none of the training rows.

    Parameters
    ----------
    model : estimator
        Any fitted cgnb estimator.
    X : array-like, table, stream or sparse matrix of shape (n_rows, n_features)
        Rows that the model was not trained on, in any form that `predict` takes.
    y : array-like of shape (n_rows,), or the name of a column of X, optional
        Their true labels. Without them, the report has the columns, drift, and the leaks that training shows.

    Returns
    -------
    Report
        It prints as short text. In a notebook, or by `save`, it is a page with pictures.

    Examples
    --------
    >>> import numpy as np
    >>> import cgnb
    >>> y = np.arange(2000) % 2
    >>> X = np.random.RandomState(0).normal(10 + y[:, None], 1, (2000, 3))
    >>> model = cgnb.GaussianNB().fit(X[:1000], y[:1000])
    >>> cgnb.report(model, X[1000:], y[1000:]).findings
    []
    >>> [(finding.kind, finding.column) for finding in cgnb.report(model, X[1000:] * [1, 2.54, 1]).findings]
    [('drift', 'x1')]
    """
    source = Source(model)
    scoreboard = None if y is None else Scoreboard(source.classes, source.priors)
    census = Census(source.places, source.n_levels, source.has_gaps)
    for block in source.blocks(X, y):
        truth = np.zeros(len(block.proba), np.intp)
        if scoreboard is not None and block.labels is not None:
            truth = scoreboard.class_numbers(block.labels)
            scoreboard.add(block.proba, truth)
        census.add(block.numbers, truth)
    scores = None if scoreboard is None else scoreboard.scores()
    columns, leaks, drifts = _judge_columns(source, census, scores is not None)
    found = leaks + drifts
    if scores is not None:
        training_rows = dict(zip(source.classes.values, source.class_rows.tolist(), strict=True))
        found += findings.of_labels(scores, training_rows)
        if census.n_rows >= LEAST_ROWS:
            found += findings.of_baseline(scores) or [
                *findings.of_calibration(scores, len(source.classes) == 2),
                *findings.of_recall(scores, training_rows),
            ]
    unjudged = _unjudged(source, census.n_rows, scores)
    return Report(type(model).__name__, census.n_rows, found, unjudged, columns, *(scores or ()))


def _judge_columns(source: Source, census: Census, labelled: bool) -> tuple[list[Column], list[Finding], list[Finding]]:
    """Each column; the leaks; and the drifts, most serious first."""
    columns, leaks, drifts = [], [], []
    cells, truth = census.sample()
    n_training_rows, n_classes = float(source.class_rows.sum()), int(truth.max()) + 1
    for j, learned in enumerate(source.columns):
        leak = leak_in_training(learned, source.class_rows)
        observed = ~np.isnan(cells[j])
        values = cells[j][observed]
        if labelled and not leak and learned.values is not None and len(values):
            order = values.argsort()
            values, gaps = values.take(order), np.bincount(truth[~observed], minlength=n_classes)
            leak = leak_in_sample(learned, values, truth[observed].take(order), gaps)
        else:
            values.sort()
        if leak:
            leaks.append(findings.of_leak(learned.name, leak))
        seen = Seen(census.n_rows, int(census.gaps[j]), int(census.unseen[j]), values)
        columns.append(column := describe(learned, seen, n_training_rows))
        if changes := drift(learned, seen, column, n_training_rows):
            drifts.append((-seriousness(column, changes), findings.of_drift(learned.name, changes)))
    return columns, leaks, [finding for _, finding in sorted(drifts)]


def _unjudged(source: Source, n_rows: int, scores: Scores | None) -> list[str]:
    notes, columns, n_training_rows = [], source.columns, source.class_rows.sum()
    if scores is None:
        notes.append("Without y, the model's quality and calibration cannot be judged.")
    elif math.isnan(scores.metrics["roc_auc"]):
        notes.append("y has one class, so the ROC AUC cannot be judged.")
    if n_rows < LEAST_ROWS:
        notes.append(f"X has under {LEAST_ROWS} rows, so only a gross fault can be told from chance.")
    if not n_training_rows:
        return [*notes, "The model was made from parameters and saw no rows, so it cannot judge drift or leaks."]
    if n_training_rows < LEAST_ROWS:
        notes.append(f"Training weighed only {n_training_rows:.3g} rows, so it cannot judge any but gross drift.")
    if len(columns) < source.n_features:
        notes.append(
            f"Of {source.n_features:,} columns, drift and leaks are judged in the {len(columns):,} that have most "
            "evidence, and cannot be ruled out in the others."
        )
    if any(column.evidence is None for column in columns):
        notes.append("The model does not score columns apart, so it cannot judge their shares of the evidence.")
    if names := [column for column in columns if isinstance(column.values, ClassMoments)]:
        leaks = "" if scores else ", and without y it cannot rule out a leak there"
        notes.append(
            f"The model keeps only the moments of {_listed(names)}, so it cannot judge a change of shape{leaks}."
        )
    if names := [
        column
        for column in columns
        if column.kind not in ("empty", "ignore") and not (column.values and column.compared)
    ]:
        notes.append(f"The model cannot judge drift in the values of {_listed(names)}, but only in the gaps.")
    return notes


def _listed(columns: list[Learned]) -> str:
    if len(columns) > 3:
        return f"{shown(columns[0].name)} and {len(columns) - 1:,} other columns"
    return ", ".join(shown(column.name) for column in columns)
