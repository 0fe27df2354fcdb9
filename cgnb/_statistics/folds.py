"""Cross-validation splits, and each one's moments without a refit. One split's row numbers are held at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from typing import NamedTuple

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array, Weights, shown
from .._runtime.dispatch import kernels
from .moments import Moments

FOLD_CELLS = 2**20  # folds x classes x features, at most, in one pass over X: 32 MB of moments


class Split(NamedTuple):
    train: Array | None  # None: all the other rows
    held_out: Array  # ascending


def stratified(codes: Array, rows: Array, n_folds: int) -> Iterator[Split]:
    """The folds of an unshuffled StratifiedKFold over those rows. A rare class is absent from some."""
    n_folds, codes, places = min(n_folds, len(rows)), codes[rows], np.arange(len(rows))
    first_places = np.full(codes.max(initial=0) + 1, len(rows))
    np.minimum.at(first_places, codes, places)
    ranks = np.argsort(np.argsort(first_places))[codes]  # of the classes, as they first appear
    order = np.argsort(ranks.astype(np.min_scalar_type(len(first_places))), kind="stable")
    folds = np.empty(len(rows), int)
    # Deal the rows out class by class, then give each fold its share of a class as one run.
    folds[order] = np.sort(ranks[order] * n_folds + places % n_folds) % n_folds
    return (Split(None, rows[folds == fold]) for fold in range(n_folds))


def _row_numbers(rows: Sized, n_rows: int) -> Array:
    try:
        return np.sort(np.arange(n_rows)[np.asarray(rows) if len(rows) else []])
    except (IndexError, TypeError):
        raise ValueError(f"cv gave {shown(rows)}, which are not row numbers of X's {n_rows} rows.") from None


def given(pairs: Iterable[tuple[Sized, Sized]], n_rows: int) -> Iterator[Split]:
    empty = True
    for pair in pairs:
        train, held_out = (_row_numbers(rows, n_rows) for rows in pair)
        complementary = (np.bincount(np.concatenate([train, held_out]), minlength=n_rows) == 1).all()
        yield Split(None if complementary else train, held_out)
        empty = False
    if empty:
        raise ValueError("cv gave no splits. A generator can be used only once: pass a list, or the splitter.")


def training_moments(
    batch: Batch, splits: Iterable[Split], gaps: bool, n_jobs: int | None
) -> Iterator[tuple[Array, Moments]]:
    """Each split's held-out rows, and the moments of its training rows. Folds that do not overlap share a pass."""
    table, labels, weights = batch
    most = max(1, FOLD_CELLS // (len(labels.classes) * table.n_cols))
    folds, n_folds = np.zeros(table.n_rows, np.int32), 0  # each row's fold, from 1; 0 for a row in none so far
    for train, held_out in splits:
        if train is not None:
            times = np.bincount(train, minlength=table.n_rows) * (1.0 if weights.values is None else weights.values)
            yield held_out, Moments.from_batch(table, labels, Weights(times, weights.unit), gaps, n_jobs)
            continue
        if n_folds == most or folds[held_out].any():
            yield from _leaving_each_out(batch, folds, n_folds, gaps, n_jobs)
            folds[:] = n_folds = 0
        folds[held_out] = n_folds = n_folds + 1
    if n_folds:
        yield from _leaving_each_out(batch, folds, n_folds, gaps, n_jobs)


def _leaving_each_out(
    batch: Batch, folds: Array, n_folds: int, gaps: bool, n_jobs: int | None
) -> Iterator[tuple[Array, Moments]]:
    table, labels, weights = batch
    n_classes = len(labels.classes)
    slots = list(range((n_folds + 1) * n_classes))
    codes = kernels.Codes(labels.codes.array() + folds * n_classes, slots, slots)
    apart = Moments.from_batch(table, labels._replace(codes=codes), weights, gaps, n_jobs)
    before, *each = map(Moments, np.split(apart.weight, n_folds + 1), np.split(apart.values, n_folds + 1))
    places = slots[:n_classes]
    after = [before.scaled(0)]
    for moments in each[:0:-1]:
        after.append(after[-1].add(moments, places))
    for fold, moments in enumerate(each, 1):
        yield np.flatnonzero(folds == fold), before.add(after.pop(), places)
        before = before.add(moments, places)
