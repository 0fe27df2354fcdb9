"""Cross-validation folds, and each one's moments without a refit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import MAX_MODEL_CELLS, Array, Weights, shown
from .._runtime.dispatch import kernels
from .moments import Moments


class Split(NamedTuple):
    train: Array | None  # None: the held-out rows of all the other splits
    held_out: Array  # ascending


def stratified(codes: Array, rows: Array, n_folds: int) -> list[Split]:
    """The folds of an unshuffled StratifiedKFold over those rows. A rare class is absent from some."""
    n_folds = min(n_folds, len(rows))
    _, first_rows, inverse = np.unique(codes[rows], return_index=True, return_inverse=True)
    rank = first_rows[inverse]
    order = np.argsort(rank, kind="stable")
    folds = np.empty(len(rows), int)
    # Deal the rows out class by class, then give each fold its share of a class as one run.
    folds[order] = np.sort(rank[order] * n_folds + np.arange(len(rows)) % n_folds) % n_folds
    return [Split(None, rows[folds == fold]) for fold in range(n_folds)]


def _row_numbers(rows: Any, n_rows: int) -> Array:
    try:
        return np.sort(np.arange(n_rows)[np.asarray(rows) if len(rows) else []])
    except (IndexError, TypeError):
        raise ValueError(f"cv gave {shown(rows)}, which are not row numbers of X's {n_rows} rows.") from None


def given(pairs: Iterable[Any], n_rows: int) -> list[Split]:
    splits = [(_row_numbers(train, n_rows), _row_numbers(held_out, n_rows)) for train, held_out in pairs]
    if not splits:
        raise ValueError("cv gave no splits. A generator can be used only once: pass a list, or the splitter.")

    def cover(parts: Iterable[Array]) -> bool:
        return bool((np.bincount(np.concatenate(list(parts)), minlength=n_rows) == 1).all())

    folds = cover(held_out for _, held_out in splits) and all(map(cover, splits))
    return [Split(None if folds else train, held_out) for train, held_out in splits]


def training_moments(batch: Batch, splits: list[Split], gaps: bool, n_jobs: int | None) -> Iterator[Moments]:
    """The moments of each split's training rows. True folds take one pass over X in all."""
    table, labels, weights = batch
    n_classes, n_folds = len(labels.classes), len(splits)
    if splits[0].train is not None or n_folds * n_classes * table.n_cols > MAX_MODEL_CELLS:
        for train, held_out in splits:
            times = np.bincount(held_out if train is None else train, minlength=table.n_rows)
            values = (1 - times if train is None else times) * (1.0 if weights.values is None else weights.values)
            yield Moments.from_batch(table, labels, Weights(values, weights.unit), gaps, n_jobs)
        return
    keys = labels.codes.array()
    for fold, split in enumerate(splits):
        keys[split.held_out] += fold * n_classes
    slots = list(range(n_folds * n_classes))
    apart = Moments.from_batch(table, labels._replace(codes=kernels.Codes(keys, slots, slots)), weights, gaps, n_jobs)
    folds = list(map(Moments, np.split(apart.weight, n_folds), np.split(apart.values, n_folds)))

    def add(a: Moments, b: Moments) -> Moments:
        return a.add(b, slots[:n_classes])

    before = folds[0].scaled(0)
    after = [before]
    for fold_moments in folds[:0:-1]:
        after.append(add(after[-1], fold_moments))
    for fold_moments in folds:
        yield add(before, after.pop())
        before = add(before, fold_moments)
