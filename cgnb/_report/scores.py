"""How well the probabilities fit the labels. The counts are added up a block of rows at a time, in bounded memory."""

from __future__ import annotations

import math
import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, shown
from .._data.labels import Classes, Labels

CALIBRATION_BINS = 10  # The curve has a point for each tenth, as is usual.
MAX_NEW_LABELS = 1000  # With more unknown labels than this, y is surely the wrong column.
MIN_PROBABILITY = sys.float_info.epsilon  # scikit-learn's log-loss clips here.
SKETCH_SIZE = 4096  # This keeps one curve's areas within 1e-3. The errors of several curves average out.
MIN_SKETCH_SIZE = 32  # This applies from about 16,000 classes up.
BELOW_ALL = -1.0  # In a class's sketch of the other rows, this takes the place of a member's probability.


class CalibrationCurve(NamedTuple):
    """A point for each tenth of the range of probability that has rows."""

    predicted: Array
    observed: Array
    rows: Array
    subject: str  # This says in words whose probability it is.


class Confusion(NamedTuple):
    """The cells of the confusion matrix that are not 0. There are no more of them than rows, however many classes."""

    true: Array
    predicted: Array
    rows: Array
    n_classes: int

    def count_by(self, classes: Array) -> Array:
        """Return the rows of each class, of shape (n_classes,), given the class that each cell counts towards."""
        return np.bincount(classes, self.rows, self.n_classes).astype(np.int64)

    def to_matrix(self, classes: Array) -> Array:
        """Return the counts among those ascending classes, with a row for each true one."""
        matrix = np.zeros((len(classes), len(classes)), np.int64)
        kept = np.isin(self.true, classes) & np.isin(self.predicted, classes)
        matrix[classes.searchsorted(self.true[kept]), classes.searchsorted(self.predicted[kept])] = self.rows[kept]
        return matrix


class Scores(NamedTuple):
    """The parts of a report that need labels. `Report` describes them."""

    metrics: dict[str, float]
    baseline: dict[str, float]
    classes: list[object]
    class_rows: Array
    confusion: Confusion
    precision: dict[object, float]
    recall: dict[object, float]
    calibration: CalibrationCurve


class RankSketch:
    """Several streams of numbers of one length, thinned so that ranks can still be counted in each.

    A number in layer h stands for 2^h of the originals. A full layer keeps its `size` largest numbers, and passes every
    second one of the rest to the next layer. So a rank counted from the top has a relative error of about 1 / size.
    Average precision needs that, since it depends on the first few ranks.
    """

    def __init__(self, size: int, random: np.random.Generator) -> None:
        self.size, self.random = size, random
        self.layers: list[list[Array]] = []  # Each has arrays of the shape (streams, numbers).
        self.widths: list[int] = []

    def add(self, numbers: Array, height: int = 0) -> None:
        """Add numbers of the shape (streams, n) to a layer."""
        if height == len(self.layers):
            self.layers.append([])
            self.widths.append(0)
        self.layers[height].append(numbers)
        self.widths[height] += numbers.shape[1]
        if self.widths[height] > 2 * self.size:
            ascending = self.sort_layer(height)
            n_thinned = (self.widths[height] - self.size) // 2 * 2
            self.layers[height] = [ascending[:, n_thinned:].copy()]
            self.widths[height] -= n_thinned
            self.add(ascending[:, self.random.integers(2) : n_thinned : 2].copy(), height + 1)

    def sort_layer(self, height: int) -> Array:
        """Return a layer's numbers as one array, ascending in each stream."""
        numbers = np.concatenate(self.layers[height], axis=1)
        numbers.sort()
        return numbers

    def list_layers(self) -> list[Array]:
        """Return every layer, sorted."""
        return [self.sort_layer(height) for height in range(len(self.layers))]


def count_above(layers: list[Array], values: Array, with_ties: bool) -> Array:
    """Return how many of one stream's numbers are above each value, given that stream's sorted layers."""
    counts = np.zeros(len(values))
    for height, layer in enumerate(layers):
        counts += 2.0**height * (len(layer) - layer.searchsorted(values, "left" if with_ties else "right"))
    return counts


def measure_ranking(members: list[Array], others: list[Array], n_others: int) -> tuple[float, float]:
    """Return one class's ROC AUC and average precision, from the layers of its members' and the others' sketches."""
    values = np.concatenate(members)
    weights = np.repeat(2.0 ** np.arange(len(members)), list(map(len, members)))
    true_alarms, false_alarms = count_above(members, values, True), count_above(others, values, True)
    beaten_by = (false_alarms + count_above(others, values, False)) / 2  # A tie counts a half.
    area = 1 - np.average(beaten_by, weights=weights) / n_others
    precision = np.average(true_alarms / (true_alarms + false_alarms), weights=weights)
    return max(float(area), 0.0), float(precision)


class Scoreboard:
    """Adds up the scores. Labels that the model does not know are numbered after its classes, and are always missed."""

    def __init__(self, classes: Classes, priors: Array) -> None:
        self.classes, self.priors, self.numbers = classes, priors, dict(classes.index)
        self.pairs: Counter[int] = Counter()  # The key is the true class times the model's classes, plus the predicted.
        self.calibration = np.zeros((3, CALIBRATION_BINS))  # It sums each bin's rows, probabilities and hits.
        self.loss = 0.0
        self.first_curve = int(len(classes) == 2)  # Of two classes, only the second has a curve.
        size = max(SKETCH_SIZE // math.isqrt(len(classes) - self.first_curve), MIN_SKETCH_SIZE)
        self.others = RankSketch(size, np.random.default_rng(0))
        self.members: dict[int, RankSketch] = {}

    def number_labels(self, labels: Labels) -> Array:
        """Return each row's class number, giving the next numbers to labels that are new."""
        self.classes.check_comparable(labels.classes)
        places = [
            place if place >= 0 else self.numbers.setdefault(label, len(self.numbers))
            for label, place in zip(labels.classes.values, self.classes.places(labels.classes), strict=True)
        ]
        if len(self.numbers) > len(self.classes) + MAX_NEW_LABELS:
            raise ValueError(
                f"y has over {MAX_NEW_LABELS} labels that are not among the classes {shown(self.classes.values)}."
            )
        return np.array(places, np.intp).take(labels.codes.array())

    def add(self, proba: Array, truth: Array) -> None:
        """Count a block of rows, given their probabilities, of the shape (rows, classes), and their class numbers."""
        n_classes = proba.shape[1]
        starts = np.arange(0, proba.size, n_classes)
        of_truth = proba.take(starts + truth, mode="clip") * (truth < n_classes)
        self.loss -= np.log(of_truth.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)).sum()
        if n_classes == 2:
            predicted, judged, is_hit = proba[:, 1] > proba[:, 0], proba[:, 1], truth == 1
        else:
            predicted = proba.argmax(axis=1)
            judged, is_hit = proba.take(starts + predicted), truth == predicted
        pairs, counts = np.unique(truth * n_classes + predicted, return_counts=True)
        self.pairs.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))
        bins = np.minimum((judged * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
        self.calibration += [np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, judged, is_hit)]

        by_class = proba.T[self.first_curve :].copy()
        for k in np.unique(pairs // n_classes).tolist():
            if self.first_curve <= k < n_classes:
                rows = np.flatnonzero(truth == k)
                sketch = self.members.setdefault(k, RankSketch(self.others.size, self.others.random))
                sketch.add(of_truth.take(rows)[None])
                by_class[k - self.first_curve, rows] = BELOW_ALL
        self.others.add(by_class)

    def finish(self) -> Scores:
        """Return the scores of all the rows, with the classes in the order of their labels."""
        labels = list(self.numbers)
        true, predicted = np.divmod(np.array(list(self.pairs)), len(self.classes))
        confusion = Confusion(true, predicted, np.array(list(self.pairs.values())), len(labels))
        metrics, baseline = self.compute_metrics(confusion)
        if len(labels) > len(self.classes):
            order = np.argsort(np.array(labels, object))
            labels, places = [labels[k] for k in order], np.argsort(order)
            confusion = confusion._replace(true=places[true], predicted=places[predicted])
        class_rows, predicted_rows = confusion.count_by(confusion.true), confusion.count_by(confusion.predicted)
        hits = np.bincount(confusion.true, confusion.rows * (true == predicted), len(labels))
        precision = dict(zip(labels, (hits / predicted_rows.clip(1)).tolist(), strict=True))
        recall = dict(zip(labels, (hits / class_rows.clip(1)).tolist(), strict=True))
        rows, probabilities, observed = self.calibration[:, self.calibration[0] > 0]
        subject = f"the class {shown(self.classes.values[1])}" if self.first_curve else "each row's likeliest class"
        curve = CalibrationCurve(probabilities / rows, observed / rows, rows.astype(np.int64), subject)
        return Scores(metrics, baseline, labels, class_rows, confusion, precision, recall, curve)

    def compute_metrics(self, confusion: Confusion) -> tuple[dict[str, float], dict[str, float]]:
        """Return the model's metrics, and those of its priors alone."""
        class_rows, n_rows = confusion.count_by(confusion.true), int(confusion.rows.sum())
        others, rankings, by_chance = self.others.list_layers(), [], []
        for k, sketch in self.members.items():
            if n_others := n_rows - int(class_rows[k]):
                members = [layer[0] for layer in sketch.list_layers()]
                rankings.append(measure_ranking(members, [layer[k - self.first_curve] for layer in others], n_others))
                by_chance.append((0.5, class_rows[k] / n_rows))

        def collect(n_right: int, loss: float, rankings: list[tuple[float, float]]) -> dict[str, float]:
            area, precision = np.mean(rankings or [(math.nan, math.nan)], axis=0).tolist()
            return {
                "accuracy": int(n_right) / n_rows,
                "log_loss": float(loss) / n_rows,
                "roc_auc": area,
                "average_precision": precision,
            }

        priors = np.pad(self.priors, (0, confusion.n_classes - len(self.priors)))
        prior_loss = class_rows @ -np.log(priors.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
        n_right = confusion.rows[confusion.true == confusion.predicted].sum()
        return collect(n_right, self.loss, rankings), collect(class_rows[priors.argmax()], prior_loss, by_chance)
