"""From a batch of a mixed table to its statistics."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._data.batch import Batch
from ..._data.checks import Array
from ..._data.levels import Levels, in_order, warn_of_spaces
from ..._runtime.dispatch import kernels
from ..._runtime.threads import run
from ..._statistics.counts import CategoryCounts, check_categories
from ..._statistics.histograms import Histograms
from ..._statistics.moments import COUNT, Moments
from .box_cox import best_transform
from .columns import FLAGS, Encoding, warn_of_odd_text
from .reading import MixedReader, NewLevels, suggested_kind
from .statistics import MixedStatistics, sizes_of


def summarise(batch: Batch, stated: list[str | None], known: list[Encoding], n_jobs: int | None) -> MixedStatistics:
    """A column's kind is the stated one, or else the known one, or else what its cells suggest, if it has any."""
    table, weights = batch.table, batch.weights.values
    fixed = [kind or encoding.kind for kind, encoding in zip(stated, known, strict=True)]
    encodings = [Encoding(kind or suggested_kind(table, j, weights)) for j, kind in enumerate(fixed)]
    reader = MixedReader(table, encodings, [kind is not None for kind in stated], n_jobs)
    for j, kind in enumerate(fixed):
        if kind == "boxcox":
            encodings[j] = _box_cox_encoding(batch, reader.checked(j)(0, table.n_rows))

    first, second = _moments(batch, reader, 0), _moments(batch, reader, 1)
    histograms, (counted, level_counts) = _histograms(batch, reader), _level_counts(batch, reader, known)
    weight = np.max([first.weight, histograms.weight, counted], axis=0)  # a part without columns has none
    moments = [Moments(weight, first.values), Moments(weight, second.values)]

    counts = [np.zeros((len(weight), 0))] * table.n_cols
    for j, (levels, own) in level_counts.items():
        if fixed[j] or own.any():
            encodings[j], counts[j] = encodings[j]._replace(levels=levels), own
            warn_of_spaces(table.column_name(j), levels, levels)
        if not fixed[j] and own.any() and encodings[j].kind == "categorical" and table.column(j).dictionary is None:
            warn_of_odd_text(table.column_name(j), levels, own.sum(axis=0) / weight.sum() * table.n_rows)

    observed = np.count_nonzero(first.values[:, COUNT], axis=0).tolist()
    encodings = [each if fixed[j] or observed[j] or each.levels else Encoding() for j, each in enumerate(encodings)]
    categories = CategoryCounts(weight, np.hstack(counts), sizes_of(encodings)).checked()
    return MixedStatistics(encodings, moments, categories, replace(histograms, weight=weight))


def _box_cox_encoding(batch: Batch, x: Array) -> Encoding:
    weights = np.ones(len(x)) if batch.weights.values is None else batch.weights.values
    if not ((x == x) & (weights > 0)).any():
        return Encoding("boxcox")
    return Encoding("boxcox", Levels(), *best_transform(x.astype(float), batch.labels.codes.array(), weights))


def _places(reader: MixedReader, keeps: str, nth: int = 0) -> list[int]:
    return [j for j, each in enumerate(reader.encodings) if each.keeps == keeps and nth < len(each.transforms)]


def _moments(batch: Batch, reader: MixedReader, nth: int) -> Moments:
    weight = np.zeros(len(batch.labels.classes))
    values = np.zeros((len(weight), 4, batch.table.n_cols))
    if places := _places(reader, "moments", nth):
        some = Moments.from_batch(reader.transformed(places, nth), batch.labels, batch.weights, True, reader.n_jobs)
        weight, values[:, :, places] = some.weight, some.values
    return Moments(weight, values)


def _histograms(batch: Batch, reader: MixedReader) -> Histograms:
    if not (places := _places(reader, "histograms")):
        return Histograms.empty(np.zeros(len(batch.labels.classes)), batch.weights, batch.table.n_cols)
    some = Histograms.from_batch(reader.transformed(places), batch.labels, batch.weights, True, reader.n_jobs)
    return some.spread(places, batch.table.n_cols)


def _level_counts(
    batch: Batch, reader: MixedReader, known: list[Encoding]
) -> tuple[Array, dict[int, tuple[Levels, Array]]]:
    """Each class's weight, and by column the levels that have weight, sorted, and their counts in each class."""
    n_classes = len(batch.labels.classes)
    if not (places := _places(reader, "counts")):
        return np.zeros(n_classes), {}
    found = {j: NewLevels(batch.table, j, known[j].levels) for j in places if not reader.encodings[j].is_numeric}
    table = reader.coded(places, [found.get(j) or reader.checked(j) for j in places])
    counts = CategoryCounts(np.zeros(n_classes), np.zeros((n_classes, 0)), np.zeros(len(places)))
    for start, rows in table.parts():
        sizes = np.array([found[j].n_levels if j in found else len(FLAGS) for j in places], float)
        check_categories(n_classes, sizes, table)
        counts = counts.resized(sizes)
        arguments = batch.labels.codes, batch.weights.values, start, counts.weight, counts.values, sizes, True
        if not run(kernels.CategoryCounts(rows, *arguments), reader.n_jobs):
            counts.refuse_overflow()
    result = {}
    for j, own in zip(places, counts.split(counts.values), strict=True):
        if j in found:
            order = np.array(in_order(found[j].levels), np.intp)
            order = order[np.count_nonzero(own, axis=0)[order] > 0]
            result[j] = Levels(map(found[j].levels.__getitem__, order.tolist())), own.take(order, axis=1)
        else:
            result[j] = FLAGS, own
    return counts.weight, result
