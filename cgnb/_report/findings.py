"""What a careful colleague would point out, in words."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .changes import STANDARD_ERRORS, Change, angle, change, percent
from .scores import Scores

MISCALIBRATED = 0.12  # Cohen's h between the errors expected and those made: 10% and 14%, or 1% and 2.5%
CALIBRATION_ERRORS = 3.5  # standard errors; a report makes this comparison once
UNEVEN_SHARE = 0.25  # of the rows, in ranges of probability that are each far off
LEAST_ROWS = 30  # to judge a model, or one class
LEAST_RECALL = 0.02
BETTER = "Before you act on them, train a WeightedNB on recent rows."


class Finding(NamedTuple):
    """One item of a report's `findings`."""

    kind: str
    column: str | None
    message: str

    def __str__(self) -> str:
        return self.message


def of_leak(name: str, evidence: str) -> Finding:
    advice = "If it is not known at the time of prediction, drop it and train again."
    return Finding("leak", name, f"{shown(name)} all but gives the label away: {evidence}. {advice}")


def of_drift(name: str, changes: list[Change]) -> Finding:
    advice = "Check its source and unit, and if the change is real, train again on recent rows."
    return Finding("drift", name, f"{shown(name)} has changed: {'; '.join(c.words for c in changes)}. {advice}")


def of_baseline(scores: Scores) -> list[Finding]:
    ours, priors = scores.metrics, scores.baseline
    if ours["log_loss"] < 0.99 * priors["log_loss"] or not ours["roc_auc"] < 0.6:
        return []
    message = (
        f"The model does no better than the priors alone: its log-loss is {ours['log_loss']:.3g} against "
        f"{priors['log_loss']:.3g}. Check that y belongs to these rows, and look for columns that say more."
    )
    return [Finding("baseline", None, message)]


def of_labels(scores: Scores, training_rows: dict[object, float]) -> list[Finding]:
    """Of labels that are new, or else of the one whose share has changed most."""
    rows = scores.confusion.sum(axis=1)
    shares, n_training_rows = rows / rows.sum(), sum(training_rows.values())
    if new := [k for k, label in enumerate(scores.classes) if label not in training_rows]:
        message = (
            f"{percent(shares[new].sum())} of y has labels that the model does not know, such as "
            f"{shown(scores.classes[new[0]])}, and each counts as a miss. Mend them, or train again with them."
        )
        return [Finding("labels", None, message)]
    if not n_training_rows:
        return []
    before = np.array([training_rows[label] for label in scores.classes]) / n_training_rows
    if not (sizes := change(before, n_training_rows, shares, rows.sum())).any():
        return []
    k = int(np.argmax(sizes * (1 + (shares > before))))
    message = (
        f"The class {shown(scores.classes[k])} is {percent(shares[k])} of y, against {percent(before[k])} in training. "
        "If that will last, assign class_prior_ or train again."
    )
    return [Finding("labels", None, message)]


def of_calibration(scores: Scores, two_classes: bool) -> list[Finding]:
    """It compares the errors that the model expects of itself with those that it makes."""
    predicted, observed, rows, _ = scores.calibration
    if two_classes:  # the curve is of the second class, and the first is predicted below a half
        predicted, observed = np.where(predicted > 0.5, [predicted, observed], [1 - predicted, 1 - observed])
    n_rows = int(rows.sum())
    expected, made = (float(np.clip(1 - rows @ right / n_rows, 0, 1)) for right in (predicted, observed))
    if _apart(expected, made, n_rows, MISCALIBRATED, CALIBRATION_ERRORS):
        how = "too sure" if made > expected else "too shy"
        message = f"it expects to be wrong in {percent(expected)} of the rows, and is wrong in {percent(made)}"
    elif (off := rows @ _apart(predicted, observed, rows, 2 * MISCALIBRATED, STANDARD_ERRORS)) > UNEVEN_SHARE * n_rows:
        how, message = "too sure of some rows and too shy of others", f"they are far off in {percent(off / n_rows)}"
    else:
        return []
    return [Finding("calibration", None, f"The probabilities are {how}: {message}. {BETTER}")]


def _apart(expected: Array | float, found: Array | float, n_rows: Array | int, least: float, errors: float) -> Array:
    return np.abs(angle(found, n_rows) - angle(expected, n_rows)) > np.maximum(least, errors / np.sqrt(n_rows))


def of_recall(scores: Scores, training_rows: dict[object, float]) -> list[Finding]:
    pairs = zip(scores.classes, scores.confusion.sum(axis=1).tolist(), strict=True)
    judged = [label for label, rows in pairs if rows >= LEAST_ROWS and label in training_rows]
    if not (missed := [label for label in judged if scores.recall[label] < LEAST_RECALL]):
        return []
    which = f"the class {shown(missed[0])}" + (f" and {len(missed) - 1:,} more" if len(missed) > 1 else "")
    message = f"predict finds hardly any row of {which}. If a miss is costly, say so in the costs of decide."
    return [Finding("recall", None, message)]
