"""How well the probabilities fit the labels, added up a block of rows at a time."""

from __future__ import annotations

import math
import sys
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .._data.labels import Classes, Labels
from .._runtime.dispatch import kernels
from .ranks import Sketch, area_under_curve

CALIBRATION_BINS = 10
MOST_NEW_LABELS = 1000
LEAST_PROBABILITY = sys.float_info.epsilon  # where scikit-learn's log-loss clips
SKETCH_SIZE, LEAST_SKETCH_SIZE = 8192, 256  # the first is for one curve: the errors of several average out


class CalibrationCurve(NamedTuple):
    """A point for each tenth of the range of probability that has rows."""

    predicted: Array
    observed: Array
    rows: Array
    subject: str  # whose probability it is, in words


class Scores(NamedTuple):
    """The fields of a `Report` that need labels."""

    metrics: dict[str, float]
    baseline: dict[str, float]
    classes: list[object]
    confusion: Array
    precision: dict[object, float]
    recall: dict[object, float]
    calibration: CalibrationCurve


class Scoreboard:
    """Labels that the model does not know are numbered after its classes, and every such row is a miss."""

    def __init__(self, classes: Classes, priors: Array) -> None:
        n_classes = len(classes)
        self.classes, self.priors, self.numbers = classes, priors, dict(classes.index)
        self.confusion = np.zeros((n_classes, n_classes))
        self.calibration = np.zeros((CALIBRATION_BINS, 3))  # rows, their probabilities, and how many came true
        self.loss = 0.0
        curves = [1] if n_classes == 2 else range(n_classes)
        size, random = max(SKETCH_SIZE // math.isqrt(len(curves)), LEAST_SKETCH_SIZE), np.random.default_rng(0)
        self.sketches = {k: (Sketch(size, random), Sketch(size, random)) for k in curves}

    def class_numbers(self, labels: Labels) -> Array:
        self.classes.check_comparable(labels.classes)
        places = [
            place if place >= 0 else self.numbers.setdefault(label, len(self.numbers))
            for label, place in zip(labels.classes.values, self.classes.places(labels.classes), strict=True)
        ]
        if len(self.numbers) > len(self.classes) + MOST_NEW_LABELS:
            raise ValueError(
                f"y has over {MOST_NEW_LABELS} labels that are not among the classes {shown(self.classes.values)}."
            )
        if more := len(self.numbers) - len(self.confusion):
            self.confusion = np.pad(self.confusion, ((0, more), (0, 0)))
        return np.array(places, np.int32).take(labels.codes.array())

    def add(self, proba: Array, truth: Array) -> None:
        n_members = np.bincount(truth, minlength=len(self.classes)).tolist()
        of_truth, signed = kernels.tally(proba, truth, self.confusion, self.calibration)
        self.loss -= np.log(of_truth.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY, out=of_truth), out=of_truth).sum()
        signed.sort()  # a member's probability is negated, so the members come first
        for numbers, (k, (members, others)) in zip(signed, self.sketches.items(), strict=True):
            if n_members[k]:
                members.add(-numbers[: n_members[k]][::-1])
            others.add(numbers[n_members[k] :])

    def scores(self) -> Scores:
        labels = list(self.numbers)
        confusion = np.pad(self.confusion.astype(np.int64), ((0, 0), (0, len(labels) - len(self.classes))))
        members, n_rows = confusion.sum(axis=1), int(confusion.sum())
        areas = [area_under_curve(*pair) for k, pair in self.sketches.items() if 0 < members[k] < n_rows]
        metrics = {
            "accuracy": int(confusion.trace()) / n_rows,
            "log_loss": float(self.loss) / n_rows,
            "roc_auc": sum(areas) / len(areas) if areas else math.nan,
        }
        priors = np.pad(self.priors, (0, len(labels) - len(self.priors)))
        baseline = {
            "accuracy": int(members[priors.argmax()]) / n_rows,
            "log_loss": float(members @ -np.log(priors.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))) / n_rows,
            "roc_auc": 0.5 if areas else math.nan,
        }
        if len(labels) > len(self.classes):
            order = np.argsort(np.array(labels, object))
            labels, confusion = [labels[k] for k in order], confusion[np.ix_(order, order)]
        precision, recall = (
            dict(zip(labels, (confusion.diagonal() / confusion.sum(axis).clip(1)).tolist(), strict=True))
            for axis in (0, 1)
        )
        rows, predicted, observed = self.calibration[self.calibration[:, 0] > 0].T
        subject = (
            f"the class {shown(self.classes.values[1])}" if len(self.classes) == 2 else "each row's likeliest class"
        )
        calibration = CalibrationCurve(predicted / rows, observed / rows, rows.astype(np.int64), subject)
        return Scores(metrics, baseline, labels, confusion, precision, recall, calibration)
