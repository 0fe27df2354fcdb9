"""The judgement of a clock that has moved on, such as a timestamp, in a model that takes it for an ordinary number.

Later rows always lie beyond a clock's range in training. That is a fault only where it moves the model's answers.
"""

from __future__ import annotations

import numpy as np

from .._data.checks import Array
from .._tuning.clocks import find_trends
from .changes import Change, has_changed, percent
from .training import MIN_SPREAD_FACTOR, ClassMoments, Histogram

EVEN_REACH = 3**0.5  # Evenly spread values, as a clock's are, end this many deviations from their mean.
JUDGED_VALUES = 32  # A clock's values lie in order, so this many evenly spaced ones stand for all.
MOVED_ON = "it runs one way through the rows, as a clock does, and has moved beyond the range of training"


def judge_clock(training: object, values: Array, n_rows: int) -> Change | None:
    """Return the change in a column that is a clock and has left the range of `training`, or None for any other.

    `values` are a sample of X's `n_rows` rows, in their order. A clock keeps its pace, so a column that covers far more
    for each row is rather a sorted one in another unit.
    """
    if not find_trends(values[:, None])[0]:
        return None
    if isinstance(training, Histogram):
        low, high, n_before = training.cuts[0], training.cuts[-1], training.counts.sum()
    elif isinstance(training, ClassMoments) and training.variances is not None and training.variances.all():
        mean, variance = training.pool_classes()
        low, high, n_before = mean - EVEN_REACH * variance**0.5, mean + EVEN_REACH * variance**0.5, training.rows.sum()
        values = training.transform.apply(values)
    else:
        return None
    keeps_pace = np.ptp(values) <= MIN_SPREAD_FACTOR * (high - low) * max(n_rows / n_before, 1)
    if not keeps_pace or low <= values[len(values) // 2] <= high:
        return None
    if isinstance(training, Histogram):  # Beyond its range, a kernel column votes as it does at that end.
        return Change(0.0, MOVED_ON)
    return _judge_shares(_class_shares(training, values.clip(low, high)), _class_shares(training, values))


def _judge_shares(before: Array, now: Array) -> Change:
    """Return the change from the classes' probabilities at the nearest end of training to those in X."""
    size = float(np.abs(now - before).sum() / 2)
    if np.isfinite(size) and not has_changed(before, np.inf, now, np.inf).any():
        return Change(size, MOVED_ON)
    size = size if np.isfinite(size) else 1.0
    effect = f"which alone moves {percent(size)} of the probability to other classes, so leave it out or make it a date"
    return Change(size, f"{MOVED_ON}, {effect}", severe=True)


def _class_shares(training: ClassMoments, values: Array) -> Array:
    """Return each class's mean probability at some of the values, by this column alone, shape (n_classes,)."""
    assert training.variances is not None
    chosen = values[np.linspace(0, len(values) - 1, JUDGED_VALUES).astype(int), None]
    with np.errstate(all="ignore"):
        logs = np.log(training.rows / training.variances**0.5) - (chosen - training.means) ** 2 / training.variances / 2
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)
