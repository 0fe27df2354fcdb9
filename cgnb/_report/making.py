"""This module has the function `report`, which reads the rows once and then judges what it has counted."""

from __future__ import annotations

import math

import numpy as np

from .._data.aliases import ColumnLike, TableLike
from .._data.checks import shown
from .._estimators.base import Estimator
from .columns import Column, ColumnCounter, describe_column, find_drift
from .findings import (
    MIN_ROWS_TO_JUDGE,
    Finding,
    describe_drift,
    describe_leak,
    judge_baseline,
    judge_calibration,
    judge_labels,
    judge_recall,
)
from .leaks import find_leak_in_sample, find_leak_in_training
from .result import Report
from .scores import Scoreboard, Scores
from .source import Source
from .training import ClassMoments, TrainingColumn

NAMED_COLUMNS = 3  # A note names this many columns, and counts any others.
NAMED_IGNORED_COLUMNS = 20  # More of these are named, since the user may have meant the model to read them.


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
    >>> [(finding.kind, finding.column) for finding in cgnb.report(model, X[1000:] * [1, 2.54, 1]).severe]
    [('drift', 'x1')]
    """
    source = Source(model)
    counter, scores = _count_rows(source, X, y)
    columns, findings = _judge_columns(source, counter, scores is not None)
    if scores is not None:
        training_rows = dict(zip(source.classes.values, source.class_rows.tolist(), strict=True))
        findings += judge_labels(scores, training_rows)
        if counter.n_rows >= MIN_ROWS_TO_JUDGE:
            no_better = judge_baseline(scores)
            findings += no_better
            if not no_better:
                findings += judge_calibration(scores, two_classes=len(source.classes) == 2)
                findings += judge_recall(scores, training_rows)
    unjudged = _list_unjudged(source, counter.n_rows, scores)
    return Report(type(model).__name__, counter.n_rows, findings, unjudged, columns, scores)


def _count_rows(source: Source, X: object, y: object) -> tuple[ColumnCounter, Scores | None]:
    """Make the one pass over the rows. Return the counts of the columns, and the scores if there are labels."""
    scoreboard = None if y is None else Scoreboard(source.classes, source.priors)
    counter = ColumnCounter(source.places, source.n_categories, source.allows_missing)
    for block in source.score_blocks(X, y):
        truth = np.zeros(len(block.proba), np.intp)
        if scoreboard is not None and block.labels is not None:
            truth = scoreboard.number_labels(block.labels)
            scoreboard.add(block.proba, truth)
        counter.add(block.numbers, truth)
        for i, keys in block.words.items():
            if known := source.columns[i].words:
                counter.add_words(i, known.are_unseen(keys))
    return counter, None if scoreboard is None else scoreboard.finish()


def _judge_columns(source: Source, counter: ColumnCounter, has_labels: bool) -> tuple[list[Column], list[Finding]]:
    """Return each column's description, and the findings: the leaks and then the drifts, each from the largest down."""
    columns, leaks, drifts = [], [], []
    cells, truth = counter.join_sample()
    n_training_rows, n_classes = float(source.class_rows.sum()), int(truth.max()) + 1
    for i, training in enumerate(source.columns):
        leak = find_leak_in_training(training, source.class_rows)
        present = ~np.isnan(cells[i])
        values = in_order = cells[i][present]
        if has_labels and not leak and training.values is not None and len(values):
            order = values.argsort()
            values = values.take(order)
            missing = np.bincount(truth[~present], minlength=n_classes)
            leak = find_leak_in_sample(training, values, truth[present].take(order), missing)
        else:
            values = np.sort(values)
        if leak:
            leaks.append(describe_leak(training.name, leak))
        counts = counter.summarise(i, values, in_order)
        column = describe_column(training, counts, n_training_rows)
        columns.append(column)
        if changes := find_drift(training, counts, column, n_training_rows):
            drifts.append(describe_drift(training.name, changes))
    return columns, [each for found in (leaks, drifts) for each in sorted(found, key=lambda finding: -finding.size)]


def _list_unjudged(source: Source, n_rows: int, scores: Scores | None) -> list[str]:
    """Return a sentence for each thing that this model, or these rows, cannot tell."""
    notes, columns, n_training_rows = [], source.columns, source.class_rows.sum()
    if ignored := [column for column in columns if column.kind == "ignore"]:
        names = _name_columns(ignored, NAMED_IGNORED_COLUMNS)
        notes.append(f"The model ignores {names}. To use such a column, give it a kind in kinds and train again.")
    if scores is None:
        notes.append("Without y, the model's quality and calibration cannot be judged.")
    elif math.isnan(scores.metrics["roc_auc"]):
        notes.append("y has one class, so the average precision and the ROC AUC cannot be judged.")
    if n_rows < MIN_ROWS_TO_JUDGE:
        notes.append(f"X has under {MIN_ROWS_TO_JUDGE} rows, so only a gross fault can be told from chance.")
    if not n_training_rows:
        return [*notes, "The model was made from parameters and saw no rows, so it cannot judge drift or leaks."]
    if n_training_rows < MIN_ROWS_TO_JUDGE:
        notes.append(f"Training weighed only {n_training_rows:.3g} rows, so it cannot judge any but gross drift.")
    if len(columns) < source.n_features:
        notes.append(
            f"Of {source.n_features:,} columns, drift and leaks are judged in the {len(columns):,} that have most "
            "evidence, and cannot be ruled out in the others."
        )
    if any(column.evidence is None for column in columns):
        notes.append("The model does not score columns apart, so it cannot judge their shares of the evidence.")
    if parametric := [column for column in columns if isinstance(column.values, ClassMoments)]:
        leaks = "" if scores else ", and without y it cannot rule out a leak there"
        names = _name_columns(parametric)
        notes.append(f"The model keeps only the moments of {names}, so it cannot judge a change of shape{leaks}.")
    read = [column for column in columns if column.kind not in ("empty", "ignore")]
    if uncompared := [column for column in read if not (column.words or (column.values and column.is_compared))]:
        notes.append(f"The model cannot judge drift in {_name_columns(uncompared)}, apart from missing values.")
    return notes


def _name_columns(columns: list[TrainingColumn], limit: int = NAMED_COLUMNS) -> str:
    """Return the names of up to `limit` columns, and the number of any others."""
    names = ", ".join(shown(column.name) for column in columns[:limit])
    return f"{names} and {len(columns) - limit:,} more" if len(columns) > limit else names
