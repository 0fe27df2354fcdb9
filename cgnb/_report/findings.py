"""The findings: each is a fault that a user should hear of, with its size and what to do about it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .changes import STANDARD_ERRORS, Change, has_changed, percent, to_angle
from .leaks import Leak
from .scores import Scores

MISCALIBRATED = 0.12  # This is Cohen's h between expected and actual errors of 10% and 14%, or of 1% and 2.5%.
CALIBRATION_ERRORS = 3.5  # Chance passes this many standard errors once in 2,000 reports, which compare this once.
UNEVEN_SHARE = 0.25  # Errors that cancel are reported if this share of the rows is in bins that are far off.
MIN_ROWS_TO_JUDGE = 30  # With fewer rows of a model or of a class, a share's standard error can pass 9 points.
MIN_RECALL = 0.02  # A class with less is as good as never predicted.
# A model is useless if it keeps this share of the priors' log-loss, and also ranks hardly better than chance.
USELESS_LOSS = 0.99
USELESS_AUC = 0.6


class Finding(NamedTuple):
    """One item of a report's `findings`. `Report` describes the fields."""

    kind: str
    column: str | None
    message: str
    size: float
    severe: bool = False

    def __str__(self) -> str:
        return self.message


def describe_leak(name: str, leak: Leak) -> Finding:
    """Return the finding for a leak in the column of that name."""
    advice = "If it is not known at the time of prediction, drop it and train again."
    return Finding("leak", name, f"{shown(name)} all but gives the label away: {leak.description}. {advice}", leak.size)


def describe_drift(name: str, changes: list[Change]) -> Finding:
    """Return one finding for all of a column's changes. It has the size of the largest."""
    severe, size = any(change.severe for change in changes), max(change.size for change in changes)
    advice = "Check its source and unit, and if the change is real, train again on recent rows."
    message = f"{shown(name)} has changed: {'; '.join(change.description for change in changes)}. {advice}"
    return Finding("drift", name, message, min(float(size), 1.0), severe)


def judge_baseline(scores: Scores) -> list[Finding]:
    """Return a finding if the model is no better than its priors. Its size is 1 where the ranking is chance's."""
    ours, priors = scores.metrics, scores.baseline
    if ours["log_loss"] < USELESS_LOSS * priors["log_loss"] or not ours["roc_auc"] < USELESS_AUC:
        return []
    message = (
        f"The model does no better than the priors alone: its log-loss is {ours['log_loss']:.3g} against "
        f"{priors['log_loss']:.3g}. Check that y belongs to these rows, and look for columns that say more."
    )
    return [Finding("baseline", None, message, min(2 * (1 - ours["roc_auc"]), 1.0), severe=True)]


def judge_labels(scores: Scores, training_rows: dict[object, float]) -> list[Finding]:
    """Return a finding for labels that are new, or else for the class whose share has changed most."""
    n_rows, n_training_rows = scores.class_rows.sum(), sum(training_rows.values())
    shares = scores.class_rows / n_rows
    if new := [k for k, label in enumerate(scores.classes) if label not in training_rows]:
        share = float(scores.class_rows[new].sum() / n_rows)
        message = (
            f"{percent(share)} of y has labels that the model does not know, such as "
            f"{shown(scores.classes[new[0]])}, and each counts as a miss. Mend them, or train again with them."
        )
        return [Finding("labels", None, message, share, severe=True)]
    if not n_training_rows:
        return []
    before = np.array([training_rows[label] for label in scores.classes]) / n_training_rows
    if not (changed := has_changed(before, n_training_rows, shares, n_rows)).any():
        return []
    # Of two classes that changed alike, the one that grew is named.
    k = int(np.argmax(changed * np.abs(shares - before) * (1 + (shares > before))))
    message = (
        f"The class {shown(scores.classes[k])} is {percent(shares[k])} of y, against {percent(before[k])} in training. "
        "If that will last, assign class_prior_ or train again."
    )
    return [Finding("labels", None, message, float(np.abs(shares - before).sum() / 2))]


def judge_calibration(scores: Scores, two_classes: bool) -> list[Finding]:
    """Return a finding if the model makes more or fewer errors than it expects. Its size is the mean difference."""
    predicted, observed, rows, _ = scores.calibration
    if two_classes:  # The curve is of the second class, and below a half the first is predicted.
        predicted, observed = np.where(predicted > 0.5, [predicted, observed], [1 - predicted, 1 - observed])
    n_rows = int(rows.sum())
    expected, made = (float(np.clip(1 - rows @ right / n_rows, 0, 1)) for right in (predicted, observed))
    share_off = rows @ _differs(predicted, observed, rows, 2 * MISCALIBRATED, STANDARD_ERRORS) / n_rows
    if _differs(expected, made, n_rows, MISCALIBRATED, CALIBRATION_ERRORS):
        how = "too sure" if made > expected else "too shy"
        detail = f"it expects to be wrong in {percent(expected)} of the rows, and is wrong in {percent(made)}"
    elif share_off > UNEVEN_SHARE:
        how, detail = "too sure of some rows and too shy of others", f"they are far off in {percent(share_off)}"
    else:
        return []
    message = f"The probabilities are {how}: {detail}. Before you act on them, train a WeightedNB on recent rows."
    return [Finding("calibration", None, message, float(np.average(np.abs(predicted - observed), weights=rows)))]


def _differs(expected: Array | float, found: Array | float, n_rows: Array | int, effect: float, errors: float) -> Array:
    """Return whether a share of n rows is off by more than that Cohen's h, and by more than those standard errors."""
    return np.abs(to_angle(found, n_rows) - to_angle(expected, n_rows)) > np.maximum(effect, errors / np.sqrt(n_rows))


def judge_recall(scores: Scores, training_rows: dict[object, float]) -> list[Finding]:
    """Return a finding if some classes are hardly ever predicted. Its size is their share of the rows."""
    missed = {
        label: rows
        for label, rows in zip(scores.classes, scores.class_rows.tolist(), strict=True)
        if rows >= MIN_ROWS_TO_JUDGE and label in training_rows and scores.recall[label] < MIN_RECALL
    }
    if not missed:
        return []
    which = f"the class {shown(next(iter(missed)))}" + (f" and {len(missed) - 1:,} more" if len(missed) > 1 else "")
    message = f"predict finds hardly any row of {which}. If a miss is costly, say so in the costs of decide."
    return [Finding("recall", None, message, sum(missed.values()) / int(scores.class_rows.sum()))]
